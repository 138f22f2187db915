// Quantize from f32 to bytes in one pass, since whole models' weights go through it. The results
// are those of ir/quantization.h.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "ir/evaluator/compute.h"
#include "ir/evaluator/offsets.h"

namespace onnxc::inline ir::eval {
namespace {

// Unlike a call of `nearbyint`, it lets the loop be vectorised.
float round_to_even(float x) {
  constexpr float kWhole = 0x1p23F;  // From here on, every float is.
  const float rounder = std::copysign(std::abs(x) < kWhole ? kWhole : 0.0F, x);
  return (x + rounder) - rounder;
}

// A scale or zero point, for each run of elements along the last axes.
class Parameter {
 public:
  Parameter(const Tensor& tensor, const Extents& extents, size_t outer_rank)
      : numbers_(tensor.to_floats()),
        strides_(broadcast_strides(tensor.extents(), extents)),
        varies_(tensor.extents().back() != 1),
        offsets_(outer(extents, outer_rank), outer(strides_, outer_rank)) {}

  void start_run() { start_ = offsets_.next(1)[0]; }

  const float* read(int64_t first, int64_t count) {
    const std::pair wanted(start_ + (varies_ ? first : 0), count);
    if (wanted != std::exchange(held_, wanted)) {
      row_.resize(count);
      for (int64_t i = 0; i < count; ++i)
        row_[i] = static_cast<float>(numbers_[wanted.first + (varies_ ? i : 0)]);
    }
    return row_.data();
  }

 private:
  static std::vector<int64_t> outer(std::vector<int64_t> numbers, size_t rank) {
    numbers.resize(rank);
    return numbers;
  }

  std::vector<double> numbers_;
  Strides strides_;
  bool varies_;
  Offsets offsets_;
  int64_t start_ = 0;
  std::pair<int64_t, int64_t> held_;
  std::vector<float> row_;
};

}  // namespace

std::optional<Tensor> quantize_to_bytes(std::span<const Tensor> operands, DType dtype,
                                        const Extents& extents) {
  const Tensor& x = operands[0];
  if (operands.size() != 3 || (dtype != DType::I8 && dtype != DType::U8) ||
      x.dtype() != DType::F32 || x.extents() != extents || x.size() <= 1)
    return std::nullopt;
  // A run is the last axis, or all the last ones along which both parameters stay the same.
  size_t outer_rank = extents.size();
  while (outer_rank > 0 && operands[1].extents()[outer_rank - 1] == 1 &&
         operands[2].extents()[outer_rank - 1] == 1)
    --outer_rank;
  outer_rank = std::min(outer_rank, extents.size() - 1);
  const int64_t run = element_count(std::span(extents).subspan(outer_rank));

  Parameter zero_points(operands[1], extents, outer_rank);
  Parameter scales(operands[2], extents, outer_rank);
  const float least = dtype == DType::I8 ? -128 : 0;
  Tensor result = Tensor::uninitialized(dtype, extents);
  std::vector<float> row;
  for (int64_t start = 0; start < x.size(); start += run) {
    check_interruption();
    zero_points.start_run();
    scales.start_run();
    for_each_chunk(run, [&](int64_t first, int64_t count) {
      row.resize(count);
      std::memcpy(row.data(), x.bytes() + ((start + first) * sizeof(float)), count * sizeof(float));
      const float* from = row.data();
      const float* zero_point = zero_points.read(first, count);
      const float* scale = scales.read(first, count);
      std::byte* to = result.mutable_bytes() + start + first;
      const float lowest = least;
      for (int64_t i = 0; i < count; ++i) {
        const float whole = round_to_even(from[i] / scale[i]) + zero_point[i];
        const float held = std::min(std::max(std::isnan(whole) ? 0 : whole, lowest), lowest + 255);
        to[i] = static_cast<std::byte>(static_cast<int32_t>(held));
      }
    });
  }
  return result;
}

}  // namespace onnxc::inline ir::eval
