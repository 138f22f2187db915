#include <algorithm>
#include <limits>

#include "base/support/checked.h"
#include "base/support/memory.h"
#include "ir/evaluator/compute.h"
#include "ir/evaluator/wide.h"

namespace onnxc::inline ir::eval {
namespace {

// It is filled at once, so the claim need not outlive the call.
template <class T>
std::vector<T> working_row(int64_t count, T initial = {}) {
  const MemoryClaim claim(saturating_multiply(count, sizeof(T)));
  return std::vector<T>(count, initial);
}

template <class T>
T highest(DType dtype) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::numeric_limits<T>::infinity();
  } else {
    return dtype == DType::Bool ? 1 : std::numeric_limits<T>::max() >> (64 - bit_width(dtype));
  }
}

template <class T>
T lowest(DType dtype) {
  if constexpr (std::is_signed_v<T>) return -highest<T>(dtype) - 1;
  return 0;
}

template <class T>
T identity(Combiner combiner, DType dtype) {
  switch (combiner) {
    case Combiner::Add:
      return 0;
    case Combiner::Multiply:
      return 1;
    case Combiner::Min:
      return highest<T>(dtype);
    case Combiner::Max:
      return lowest<T>(dtype);
    case Combiner::Replace:
      break;
  }
  ONNXC_UNREACHABLE();
}

// For each element of `x`, the offset of its total among those of `reduced` extents.
Offsets total_offsets(const Tensor& x, const Extents& reduced) {
  return {x.extents(), broadcast_strides(reduced, x.extents())};
}

template <class T>
bool is_more_extreme(Combiner combiner, T a, T b) {
  if (is_nan(a) || is_nan(b)) return !is_nan(b);
  return combiner == Combiner::Max ? a > b : a < b;
}

// The taps of one window that fall inside the operand.
struct Taps {
  int64_t first_position;
  int64_t count;
};

Taps taps_inside(const WindowAxis& axis, int64_t result_position) {
  int64_t position = axis.start(result_position);
  int64_t count = axis.size;
  if (position < 0) {
    count -= base::ceil_divide(-position, axis.dilation);
    position = position % axis.dilation == 0 ? 0 : (position % axis.dilation) + axis.dilation;
  }
  if (position >= axis.operand_extent) return {0, 0};
  return {position,
          std::min(count, base::ceil_divide(axis.operand_extent - position, axis.dilation))};
}

// Slides the window along one axis of a plane that is not empty, and updates `extents`.
template <class T>
std::vector<T> slide(Combiner combiner, T initial, const std::vector<T>& plane, Extents& extents,
                     size_t axis, const WindowAxis& window) {
  const int64_t outer = element_count(std::span(extents).first(axis));
  const int64_t inner = element_count(std::span(extents).subspan(axis + 1));
  extents[axis] = window.result_extent;
  std::vector<T> totals = working_row<T>(element_count(extents), initial);
  for (int64_t position = 0; position < window.result_extent; ++position) {
    const Taps taps = taps_inside(window, position);
    check_interruption();
    for (int64_t block = 0; block < outer; ++block) {
      T* const to = &totals[((block * window.result_extent) + position) * inner];
      for (int64_t tap = 0; tap < taps.count; ++tap) {
        const int64_t source = taps.first_position + (tap * window.dilation);
        const T* const from = &plane[((block * window.operand_extent) + source) * inner];
        for (int64_t i = 0; i < inner; ++i) to[i] = combine(combiner, to[i], from[i]);
      }
    }
  }
  return totals;
}

// Axes that shrink go first, so that no stage is larger than both the operand and the result.
std::vector<size_t> sliding_order(std::span<const WindowAxis> window) {
  std::vector<size_t> order;
  for (size_t axis = 0; axis < window.size(); ++axis) {
    const bool grows = window[axis].result_extent > window[axis].operand_extent;
    order.insert(grows ? order.end() : order.begin(), axis);
  }
  return order;
}

}  // namespace

Tensor reduce(Combiner combiner, const Tensor& x, const Extents& extents) {
  return with_wide_type(x.dtype(), [&]<class T>(T) {
    std::vector<T> totals =
        working_row<T>(element_count(extents), identity<T>(combiner, x.dtype()));
    Offsets offsets = total_offsets(x, extents);
    RowReader<T> reader(x);
    for_each_chunk(x.size(), [&](int64_t, int64_t count) {
      combine_at(combiner, totals, offsets.next(count), reader.next(count));
    });
    return narrowed(x.dtype(), extents, totals);
  });
}

Tensor arg_reduce(const ArgReduce& how, const Tensor& x, const Extents& extents) {
  if (x.size() == 0) throw Error(Kind::InvalidValue, "an axis of 0 elements has no extreme");
  Strides along_axis(x.rank(), 0);
  along_axis.at(how.axis) = 1;
  return with_wide_type(x.dtype(), [&]<class T>(T) {
    Tensor result = Tensor::uninitialized(DType::I64, extents);
    const std::span<int64_t> winners = result.mutable_elements<int64_t>();
    std::vector<T> extremes = working_row<T>(result.size());
    Offsets offsets = total_offsets(x, extents);
    Offsets axis_positions(x.extents(), along_axis);
    RowReader<T> reader(x);
    for_each_chunk(x.size(), [&](int64_t, int64_t count) {
      const std::span<const int64_t> at = offsets.next(count);
      const std::span<const int64_t> positions = axis_positions.next(count);
      const std::span<const T> row = reader.next(count);
      for (int64_t i = 0; i < count; ++i) {
        T& extreme = extremes[at[i]];
        const bool wins = how.last ? !is_more_extreme(how.combiner, extreme, row[i])
                                   : is_more_extreme(how.combiner, row[i], extreme);
        if (!wins && positions[i] != 0) continue;
        extreme = row[i];
        winners[at[i]] = positions[i];
      }
    });
    return result;
  });
}

Tensor scan(const Scan& how, const Tensor& x) {
  Extents reduced = x.extents();
  reduced.at(how.axis) = 1;
  return with_wide_type(x.dtype(), [&]<class T>(T) {
    Tensor result = Tensor::uninitialized(x.dtype(), x.extents());
    std::vector<T> totals =
        working_row<T>(element_count(reduced), identity<T>(how.combiner, x.dtype()));
    Offsets offsets = total_offsets(x, reduced);
    RowReader<T> reader(x);
    for_each_chunk(x.size(), [&](int64_t first, int64_t count) {
      const std::span<const int64_t> at = offsets.next(count);
      const std::span<T> row = reader.next(count);
      for (int64_t i = 0; i < count; ++i)
        row[i] = totals[at[i]] = combine(how.combiner, totals[at[i]], row[i]);
      store(result, first, row);
    });
    return result;
  });
}

// A window is a box, so it can be reduced one axis at a time.
Tensor window_reduce(Combiner combiner, const Tensor& x, std::span<const WindowAxis> window,
                     const Extents& extents) {
  ONNXC_CHECK(x.extents()[0] == extents[0] && x.extents()[1] == extents[1]);
  const int64_t planes = extents[0] * extents[1];
  const std::vector<size_t> order = sliding_order(window);
  return with_wide_type(x.dtype(), [&]<class T>(T) {
    const T initial = identity<T>(combiner, x.dtype());
    if (x.size() == 0) {
      std::vector<T> totals = working_row<T>(element_count(extents), initial);
      return narrowed(x.dtype(), extents, totals);
    }
    Tensor result = Tensor::uninitialized(x.dtype(), extents);
    for (int64_t i = 0; i < planes; ++i) {
      Extents stage(x.extents().begin() + 2, x.extents().end());
      std::vector<T> plane = working_row<T>(x.size() / planes);
      read_row(x, i * std::ssize(plane), std::span(plane));
      for (const size_t axis : order)
        plane = slide(combiner, initial, plane, stage, axis, window[axis]);
      store(result, i * std::ssize(plane), std::span(plane));
    }
    return result;
  });
}

}  // namespace onnxc::inline ir::eval
