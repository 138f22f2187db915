#include "codegen/gpu/lower/packing.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "codegen/fusion/elementwise.h"
#include "codegen/loop/gpu_operations.h"
#include "ir/evaluator/evaluate.h"
#include "ir/evaluator/offsets.h"

namespace onnxc::codegen::gpu {
namespace {

constexpr int64_t kSectorBytes = 32;

// Some axes of the constant.
struct Walk {
  Extents extents;
  eval::Strides strides;

  int64_t count() const { return element_count(extents); }
  std::vector<int64_t> offsets(int64_t start) const {
    eval::Offsets walker(extents, strides, start);
    const std::span<const int64_t> all = walker.next(count());
    return {all.begin(), all.end()};
  }
};

// In squares, which stay in cache whichever way the constant lies.
template <int64_t kBytes>
void gather(const std::byte* from, std::span<const int64_t> columns, std::span<const int64_t> depth,
            int64_t pitch, std::byte* to) {
  constexpr int64_t kSide = 128 / kBytes;
  for (int64_t left = 0; left < std::ssize(columns); left += kSide) {
    const int64_t right = std::min(left + kSide, std::ssize(columns));
    for (int64_t top = 0; top < std::ssize(depth); top += kSide) {
      const auto steps = depth.subspan(top, std::min(kSide, std::ssize(depth) - top));
      for (int64_t column = left; column < right; ++column) {
        const int64_t first = columns[column];
        std::byte* place = to + (((column * pitch) + top) * kBytes);
        for (const int64_t step : steps) {
          std::memcpy(place, from + ((first + step) * kBytes), kBytes);
          place += kBytes;
        }
      }
    }
    for (int64_t column = left; column < right; ++column)
      std::memset(to + (((column * pitch) + std::ssize(depth)) * kBytes), 0,
                  (pitch - depth.size()) * kBytes);
  }
}

// A NaN must keep a bit of its mantissa among those that count.
void round_to_tf32(std::span<std::byte> floats) {
  constexpr uint32_t kDropped = ~loop::kTf32Mask;
  constexpr uint32_t kQuietNan = 0x7fc00000;
  for (size_t at = 0; at < floats.size(); at += sizeof(float)) {
    uint32_t bits = 0;
    std::memcpy(&bits, &floats[at], sizeof(bits));
    bits = std::isnan(std::bit_cast<float>(bits)) ? kQuietNan
                                                  : (bits + (kDropped / 2) + 1) & ~kDropped;
    std::memcpy(&floats[at], &bits, sizeof(bits));
  }
}

}  // namespace

int64_t packed_depth(int64_t depth, DType dtype) {
  return round_up(depth, kSectorBytes / element_bytes(dtype));
}

opt::View packed(opt::PlanBuilder& plan, const opt::View& weights, const Axes& depth,
                 bool rounds_to_tf32) {
  Axes others;
  for (int axis = 0; axis < std::ssize(weights.shape); ++axis)
    if (std::ranges::count(depth, axis) == 0 &&
        (weights.strides[axis] != 0 || weights.shape[axis] == 0))
      others.push_back(axis);

  const int64_t start = weights.offset.constant();
  std::vector<int64_t> form = {std::ssize(depth), rounds_to_tf32 ? 1 : 0, start};
  Shape strides(weights.shape.size());
  const auto lay_out = [&](const Axes& axes, int64_t innermost) {
    Walk walk;
    for (const int axis : axes) {
      walk.extents.push_back(weights.shape[axis].constant());
      walk.strides.push_back(weights.strides[axis].constant());
      form.insert(form.end(), {walk.extents.back(), walk.strides.back()});
    }
    for (size_t i = axes.size(); i-- > 0; innermost = checked_multiply(innermost, walk.extents[i]))
      if (walk.extents[i] != 1) strides[axes[i]] = innermost;
    return walk;
  };
  const Walk steps = lay_out(depth, 1);
  const int64_t pitch = packed_depth(steps.count(), weights.dtype);
  const Walk columns = lay_out(others, pitch);

  const auto fill = [=, id = weights.id](const Graph& graph, std::span<std::byte> to) {
    if (to.empty()) return;
    const Tensor constant = evaluate_constant(graph, id);
    constexpr std::array kByLogOfSize = {gather<1>, gather<2>, gather<4>, gather<8>};
    kByLogOfSize.at(std::countr_zero(static_cast<uint64_t>(element_bytes(constant.dtype()))))(
        constant.bytes(), columns.offsets(start), steps.offsets(0), pitch, to.data());
    if (rounds_to_tf32) round_to_tf32(to);
  };
  opt::View result = plan.transformed(weights.id, std::move(form), weights.dtype,
                                      checked_multiply(columns.count(), pitch), fill);
  result.shape = weights.shape;
  result.strides = std::move(strides);
  return result;
}

}  // namespace onnxc::codegen::gpu
