// Evaluates views, and the primitives that move elements.
#include "base/support/checked.h"
#include "ir/evaluator/compute.h"
#include "ir/evaluator/offsets.h"
#include "ir/evaluator/wide.h"

namespace onnxc::inline ir::eval {
namespace {

constexpr int64_t kBandWidth = 32;

// As `copy_view`, a few columns at a time, so that a cache line that is read for one row of the
// result is still there for the next.
Tensor copy_in_bands(const Tensor& x, const Extents& extents, const Strides& strides) {
  Tensor result = Tensor::uninitialized(x.dtype(), extents);
  Extents band = extents;
  for (int64_t column = 0; column < extents.back(); column += kBandWidth) {
    band.back() = std::min(kBandWidth, extents.back() - column);
    Offsets to(band, dense_strides(extents), column);
    Offsets from(band, strides, column * strides.back());
    for_each_chunk(element_count(band), [&](int64_t, int64_t count) {
      transfer_elements(result, to.next(count), x, from.next(count));
    });
  }
  return result;
}

[[noreturn]] void fail_index(int64_t index, int64_t extent) {
  throw Error(
      {.kind = Kind::IndexOutOfRange,
       .message = fmt::format("index {} is out of range for an axis of {} elements", index, extent),
       .found = fmt::format("index {}", index),
       .expected = extent == 0 ? "" : fmt::format("{} to {}", -extent, extent - 1)});
}

// The strides in the data of the result's axes, leaving out what the indices add.
Strides followed_strides(const Extents& data, const Axes& follows, const Extents& extents) {
  ONNXC_CHECK(follows.size() == data.size());
  const Strides dense = dense_strides(data);
  Strides strides(extents.size(), 0);
  for (size_t axis = 0; axis < data.size(); ++axis) {
    if (follows[axis] == kIndexed) continue;
    ONNXC_CHECK(extents.at(follows[axis]) <= data[axis]);
    strides[follows[axis]] += dense[axis];
  }
  return strides;
}

// The offsets in the data from which a Gather reads, in the order of its result.
class Places {
 public:
  Places(const Extents& data, const Axes& follows, std::span<const Tensor> indices,
         const Extents& extents)
      : followed_(extents, followed_strides(data, follows, extents)) {
    const Strides dense = dense_strides(data);
    for (size_t axis = 0; axis < data.size(); ++axis) {
      if (follows[axis] != kIndexed) continue;
      ONNXC_CHECK(indexed_.size() < indices.size());
      indexed_.push_back({{indices[indexed_.size()], extents}, data[axis], dense[axis]});
    }
  }

  std::span<const int64_t> next(int64_t count) {
    const std::span<int64_t> offsets = followed_.next(count);
    for (auto& [reader, extent, stride] : indexed_) {
      const std::span<const int64_t> indices = reader.next(count);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t index = indices[i];
        if (index < -extent || index >= extent) fail_index(index, extent);
        offsets[i] += (index < 0 ? index + extent : index) * stride;
      }
    }
    return offsets;
  }

 private:
  struct IndexedAxis {
    RowReader<int64_t> reader;
    int64_t extent;
    int64_t stride;
  };
  Offsets followed_;
  std::vector<IndexedAxis> indexed_;
};

Tensor replace(const Tensor& data, const Tensor& updates, Places& places) {
  Tensor result = data.copy();
  Offsets from(updates.extents(), dense_strides(updates.extents()));
  for_each_chunk(updates.size(), [&](int64_t, int64_t count) {
    transfer_elements(result, places.next(count), updates, from.next(count));
  });
  return result;
}

template <class T>
Tensor accumulate(Combiner combiner, const Tensor& data, const Tensor& updates, Places& places) {
  std::vector<T> totals = widened<T>(data);
  RowReader<T> reader(updates);
  for_each_chunk(updates.size(), [&](int64_t, int64_t count) {
    combine_at(combiner, totals, places.next(count), reader.next(count));
  });
  return narrowed(data.dtype(), data.extents(), totals);
}

}  // namespace

Tensor iota(int64_t count, int64_t first, int64_t step) {
  Tensor result = Tensor::uninitialized(DType::I64, {count});
  const std::span<int64_t> elements = result.mutable_elements<int64_t>();
  for (int64_t i = 0; i < count; ++i) elements[i] = first + (i * step);
  return result;
}

Tensor transpose(const Tensor& x, const Axes& order) {
  const Strides dense = dense_strides(x.extents());
  Extents extents;
  Strides strides;
  for (const int axis : order) {
    extents.push_back(x.extents().at(axis));
    strides.push_back(dense[axis]);
  }
  if (extents.empty() || extents.back() <= kBandWidth || strides.back() == 1)
    return copy_view(x, extents, strides);
  return copy_in_bands(x, extents, strides);
}

Tensor broadcast(const Tensor& x, const Extents& extents) {
  if (x.extents() == extents) return x;
  return copy_view(x, extents, broadcast_strides(x.extents(), extents));
}

Tensor slice(const Tensor& x, const Extents& starts, const Extents& steps, const Extents& extents) {
  ONNXC_CHECK(extents.size() == x.extents().size());
  Strides strides = dense_strides(x.extents());
  int64_t start = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const int64_t step = extents[axis] > 1 ? steps.at(axis) : 0;  // An unused step may be huge.
    const int64_t first = starts.at(axis);
    const int64_t last = saturating_add(first, saturating_multiply(extents[axis] - 1, step));
    ONNXC_CHECK(std::min(first, last) >= 0 && std::max(first, last) < x.extents()[axis]);
    start += first * strides[axis];
    strides[axis] *= step;
  }
  return copy_view(x, extents, strides, start);
}

Tensor pad(const Tensor& x, const Tensor& fill, const Extents& before, const Extents& extents) {
  ONNXC_CHECK(fill.size() == 1 && extents.size() == x.extents().size());
  Tensor result = copy_view(fill, extents, Strides(extents.size(), 0));
  if (x.size() == 0) return result;
  const Strides strides = dense_strides(extents);
  int64_t start = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    ONNXC_CHECK(before.at(axis) >= 0 && before[axis] <= extents[axis] - x.extents()[axis]);
    start += before[axis] * strides[axis];
  }
  Offsets to(x.extents(), strides, start);
  Offsets from(x.extents(), dense_strides(x.extents()));
  for_each_chunk(x.size(), [&](int64_t, int64_t count) {
    transfer_elements(result, to.next(count), x, from.next(count));
  });
  return result;
}

Tensor gather(const Tensor& data, const Axes& follows, std::span<const Tensor> indices,
              const Extents& extents) {
  Tensor result = Tensor::uninitialized(data.dtype(), extents);
  Places places(data.extents(), follows, indices, extents);
  for_each_chunk(result.size(), [&](int64_t first, int64_t count) {
    pick_elements(result, first, data, places.next(count));
  });
  return result;
}

Tensor scatter(const Scatter& how, const Tensor& data, const Tensor& updates,
               std::span<const Tensor> indices) {
  if (updates.size() == 0) return data;
  Places places(data.extents(), how.follows, indices, updates.extents());
  if (how.combiner == Combiner::Replace) return replace(data, updates, places);
  return with_wide_type(
      data.dtype(), [&]<class T>(T) { return accumulate<T>(how.combiner, data, updates, places); });
}

}  // namespace onnxc::inline ir::eval
