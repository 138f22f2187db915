// Both contractions multiply a widened left matrix by strips of a few columns of the right one.
// For a convolution the left matrix is the weights, and a column is what one window reads.
//
// Floats are summed in double, in order. Integers are summed in uint64_t, which wraps as they do.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "base/support/checked.h"
#include "base/support/interruption.h"
#include "ir/evaluator/compute.h"
#include "ir/evaluator/wide.h"

namespace onnxc::inline ir::eval {
namespace {

// The sums of a tile fill half of the sixteen narrowest vector registers that a CPU may have.
constexpr int64_t kStripWidth = 8;
constexpr int kTileRows = 2;

template <class T>
using StripRow = std::array<T, kStripWidth>;

// Where the product with a strip goes: rows `stride` apart, of which `columns` are kept.
struct Destination {
  Tensor& tensor;
  int64_t first;
  int64_t stride;
  int64_t columns;
};

template <int kRows, class T>
void multiply_tile(const T* left, const std::vector<StripRow<T>>& strip, int64_t row,
                   const Destination& to) {
  const int64_t depth = std::ssize(strip);
  std::array<StripRow<T>, kRows> sums = {};
  for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const T factor = left[((row + r) * depth) + k];
#pragma GCC unroll 8
      for (int64_t c = 0; c < kStripWidth; ++c) sums[r][c] += factor * strip[k][c];
    }
  }
  for (int r = 0; r < kRows; ++r) {
    StripRow<T> finished = sums[r];  // No pointer to the sums escapes, so they stay in registers.
    store(to.tensor, to.first + ((row + r) * to.stride), std::span<T>(finished).first(to.columns));
  }
}

template <class T>
void multiply(const T* left, int64_t rows, const std::vector<StripRow<T>>& strip,
              const Destination& to) {
  int64_t row = 0;
  for (; row + kTileRows <= rows; row += kTileRows) multiply_tile<kTileRows>(left, strip, row, to);
  for (; row < rows; ++row) multiply_tile<1>(left, strip, row, to);
}

Extents batch_of(const Extents& extents) { return {extents.begin(), extents.end() - 2}; }

template <class T>
void multiply_matrices(const Tensor& a, const Tensor& b, Tensor& result) {
  const int64_t rows = a.extents()[a.rank() - 2];
  const int64_t depth = a.extents().back();
  const int64_t columns = b.extents().back();
  const Extents batch = batch_of(result.extents());
  Offsets a_matrices(batch, broadcast_strides(batch_of(a.extents()), batch));
  Offsets b_matrices(batch, broadcast_strides(batch_of(b.extents()), batch));
  std::vector<T> left(rows * depth);
  std::vector<StripRow<T>> strip(depth);
  for (int64_t first = 0; first < result.size(); first += rows * columns) {
    read_row(a, a_matrices.next(1)[0] * rows * depth, std::span(left));
    const int64_t b_first = b_matrices.next(1)[0] * depth * columns;
    for (int64_t column = 0; column < columns; column += kStripWidth) {
      check_interruption();
      const int64_t width = std::min(kStripWidth, columns - column);
      for (int64_t k = 0; k < depth; ++k)
        read_row(b, b_first + (k * columns) + column, std::span<T>(strip[k]).first(width));
      multiply(left.data(), rows, strip, {result, first + column, columns, width});
    }
  }
}

constexpr int64_t kOutside = -1;

// For each tap of the windows at a strip of result positions, the offset within a channel that it
// reads, or kOutside.
std::vector<StripRow<int64_t>> tap_offsets(std::span<const WindowAxis> window, int64_t taps,
                                           int64_t first_position) {
  std::vector<StripRow<int64_t>> offsets(taps);
  int64_t stride = 1;
  int64_t inner_taps = 1;
  int64_t inner_positions = 1;
  for (auto axis = window.rbegin(); axis != window.rend(); ++axis) {
    for (int64_t c = 0; c < kStripWidth; ++c) {
      const int64_t start =
          axis->start((first_position + c) / inner_positions % axis->result_extent);
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t source = saturating_add(
            start, saturating_multiply(tap / inner_taps % axis->size, axis->dilation));
        int64_t& offset = offsets[tap][c];
        const bool inside = offset != kOutside && source >= 0 && source < axis->operand_extent;
        offset = inside ? offset + (source * stride) : kOutside;
      }
    }
    stride = saturating_multiply(stride, axis->operand_extent);
    inner_taps *= axis->size;
    inner_positions *= axis->result_extent;
  }
  return offsets;
}

// Fills the strip from as many channels as it has room for, each `plane` elements long.
template <class T>
void read_windows(const T* channels, int64_t plane, const std::vector<StripRow<int64_t>>& offsets,
                  T fill, std::vector<StripRow<T>>& strip) {
  for (auto row = strip.begin(); row != strip.end(); channels += plane) {
    for (const StripRow<int64_t>& tap : offsets) {
      for (int64_t c = 0; c < kStripWidth; ++c)
        (*row)[c] = tap[c] == kOutside ? fill : channels[tap[c]];
      ++row;
    }
  }
}

template <class T>
void convolve(const Tensor& x, const Tensor& weights, std::span<const WindowAxis> window,
              int64_t groups, int64_t fill, Tensor& result) {
  const int64_t images = result.extents()[0];
  const int64_t filters = weights.extents()[0] / groups;
  const int64_t channels = weights.extents()[1];
  const int64_t depth = weights.size() / weights.extents()[0];
  const int64_t positions = result.size() / images / weights.extents()[0];
  const std::vector<T> left = widened<T>(weights);
  std::vector<T> image(x.size() / images);
  const int64_t plane = std::ssize(image) / (groups * channels);
  std::vector<StripRow<T>> strip(depth);
  for (int64_t n = 0; n < images; ++n) {
    read_row(x, n * std::ssize(image), std::span(image));
    for (int64_t position = 0; position < positions; position += kStripWidth) {
      check_interruption();
      const auto offsets = tap_offsets(window, depth / channels, position);
      const int64_t width = std::min(kStripWidth, positions - position);
      for (int64_t group = 0; group < groups; ++group) {
        read_windows(image.data() + (group * channels * plane), plane, offsets,
                     static_cast<T>(fill), strip);
        const int64_t first = (((n * groups) + group) * filters * positions) + position;
        multiply(&left[group * filters * depth], filters, strip, {result, first, positions, width});
      }
    }
  }
}

Tensor rounded_to_tf32(const Tensor& x) {
  constexpr uint32_t kDropped = (1U << 13) - 1;
  Tensor result = x.copy();
  for (float& element : result.mutable_elements<float>()) {
    const uint32_t raised = std::bit_cast<uint32_t>(element) + (kDropped / 2) + 1;
    if (!std::isnan(element)) element = std::bit_cast<float>(raised & ~kDropped);
  }
  return result;
}

Tensor rounded(const Tensor& x, ComputeType compute) {
  if (compute == ComputeType::Tf32 && x.dtype() == DType::F32) return rounded_to_tf32(x);
  if (compute == ComputeType::F16) return cast(x, DType::F16, {});
  return compute == ComputeType::Bf16 ? cast(x, DType::BF16, {}) : x;
}

// The largest magnitude in each block is 127 steps. The arithmetic is f32, as in the kernels, so
// that both round alike. A block whose steps would not be normal numbers becomes 0.
Tensor in_int8_blocks(const Tensor& a) {
  std::vector<double> elements = a.to_floats();
  for (size_t first = 0; first < elements.size(); first += kInt8Block) {
    const std::span<double> block = std::span(elements).subspan(first, kInt8Block);
    float largest = 0;
    for (const double x : block) largest = std::max(largest, std::abs(static_cast<float>(x)));
    const float factor = largest > 0x1p-120F ? 127 / largest : 0;
    for (double& x : block) x = std::nearbyint(static_cast<float>(x) * factor) * (largest / 127);
  }
  return Tensor::of_floats(DType::F32, a.extents(), elements);
}

constexpr float kLeastScale = 0x1p-60F;

// Rounds each line along the `axis`. `grid(least, most)` gives a line's scale and its highest
// step. That arithmetic is f32, as in the kernels, and the result is exact in f64.
template <class Grid>
Tensor in_steps(const Tensor& x, int axis, const Grid& grid) {
  std::vector<double> elements = x.to_floats();
  const int64_t length = x.extents()[axis];
  const int64_t stride = axis == x.rank() - 1 ? 1 : x.extents().back();
  for (int64_t line = 0; line * length < x.size(); ++line) {
    double* const first = &elements[(line / stride * stride * length) + (line % stride)];
    float least = 0;
    float most = 0;
    for (int64_t i = 0; i < length; ++i) {
      const auto element = static_cast<float>(first[i * stride]);
      least = std::min(least, element);
      most = std::isnan(element) ? element : std::max(most, element);
    }
    const auto [scale, highest] = grid(least, most);
    const float factor = 1 / scale;
    for (int64_t i = 0; i < length; ++i) {
      const float steps = std::nearbyint(static_cast<float>(first[i * stride]) * factor);
      first[i * stride] =
          std::isfinite(scale) ? double{std::min(steps, highest)} * scale : std::nan("");
    }
  }
  return Tensor::of_floats(DType::F64, x.extents(), elements);
}

// 255 steps cover each row's range, and 0 is a whole number of them.
Tensor in_rows_of_bytes(const Tensor& a) {
  return in_steps(a, a.rank() - 1, [](float least, float most) {
    const float scale = std::max((most - least) * static_cast<float>(1.0 / 255), kLeastScale);
    return std::pair(scale, 255 - std::nearbyint(-least * (1 / scale)));
  });
}

// The largest magnitude in each column is so many steps.
Tensor in_columns_of_bytes(const Tensor& b, float steps) {
  return in_steps(b, b.rank() - 2, [steps](float least, float most) {
    const float scale = std::max(most, -least) * static_cast<float>(1.0 / steps);
    return std::pair(std::max(scale, kLeastScale), steps);
  });
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b, ComputeType compute, DType dtype,
              const Extents& extents) {
  const int rank = a.rank();
  ONNXC_CHECK(rank >= 2 && b.rank() == rank && std::ssize(extents) == rank);
  ONNXC_CHECK(a.extents()[rank - 2] == extents[rank - 2] &&
              a.extents()[rank - 1] == b.extents()[rank - 2] &&
              b.extents()[rank - 1] == extents[rank - 1]);
  Tensor result = Tensor::uninitialized(dtype, extents);
  if (compute == ComputeType::Int8Rows || compute == ComputeType::Int7Rows) {
    const float steps = compute == ComputeType::Int8Rows ? 127 : 63;
    multiply_matrices<double>(in_rows_of_bytes(a), in_columns_of_bytes(b, steps), result);
  } else if (is_float(a.dtype())) {
    multiply_matrices<double>(
        compute == ComputeType::Int8Blocks ? in_int8_blocks(a) : rounded(a, compute),
        rounded(b, compute), result);
  } else {
    multiply_matrices<uint64_t>(a, b, result);
  }
  return result;
}

Tensor convolution(const Tensor& x, const Tensor& weights, std::span<const WindowAxis> window,
                   int64_t groups, ComputeType compute, DType dtype, const Extents& extents,
                   int64_t fill) {
  ONNXC_CHECK(groups > 0 && x.extents()[0] == extents[0] && x.extents()[1] % groups == 0 &&
              extents[1] % groups == 0);
  Extents filter_extents = {extents[1], x.extents()[1] / groups};
  for (const WindowAxis& axis : window) filter_extents.push_back(axis.size);
  ONNXC_CHECK(weights.extents() == filter_extents);
  if (weights.size() == 0) return Tensor::zeros(dtype, extents);
  Tensor result = Tensor::uninitialized(dtype, extents);
  if (is_float(x.dtype())) {
    convolve<double>(rounded(x, compute), rounded(weights, compute), window, groups, fill, result);
  } else {
    convolve<uint64_t>(x, weights, window, groups, fill, result);
  }
  return result;
}

}  // namespace onnxc::inline ir::eval
