#include "codegen/cpu/generators/short_sum_weights.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/support/checked.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr int64_t kWordBytes = 4;
constexpr int kLargestSum = 128;  // 255 times it fits an i16.
constexpr uint64_t kEachByte = 0x0101010101010101;
constexpr uint64_t kEachHalf = 0x0001000100010001;

// For four pairs of weights, in 16 bits each: the sums of the positive and of the negated others.
struct PairSums {
  uint64_t positive;
  uint64_t negative;
};

PairSums pair_sums(const std::byte* weights) {
  uint64_t bytes = 0;
  std::memcpy(&bytes, weights, sizeof(bytes));
  const uint64_t signs = (bytes >> 7) & kEachByte;
  const uint64_t positive = bytes & ~(signs * 0xff);
  const uint64_t negative = (~bytes & (signs * 0xff)) + signs;
  constexpr uint64_t kLow = kEachHalf * 0xff;
  return {(positive & kLow) + ((positive >> 8) & kLow),
          (negative & kLow) + ((negative >> 8) & kLow)};
}

// The weights of one vector of columns.
struct Run {
  std::byte* start;
  int64_t steps;
  int64_t step_bytes;
  int64_t vector_bytes;
};

// The step that adds the most to the first sum that is too large, or -1.
int64_t worst_step(const Run& run) {
  constexpr uint64_t kTopBits = kEachHalf << 15;
  constexpr uint64_t kRoom = kTopBits - (kEachHalf * (kLargestSum + 1));
  for (const std::byte* at = run.start; at != run.start + run.vector_bytes; at += 8) {
    PairSums total = {kRoom, kRoom};
    for (int64_t step = 0; step < run.steps; ++step) {
      const PairSums sums = pair_sums(at + (step * run.step_bytes));
      total.positive += sums.positive;
      total.negative += sums.negative;
    }
    if (((total.positive | total.negative) & kTopBits) == 0) continue;
    const auto sign = (total.positive & kTopBits) != 0 ? &PairSums::positive : &PairSums::negative;
    const int shift = std::countr_zero(total.*sign & kTopBits) - 15;
    const auto share = [&](int64_t step) {
      return (pair_sums(at + (step * run.step_bytes)).*sign >> shift) & 0xffff;
    };
    int64_t worst = 0;
    for (int64_t step = 1; step < run.steps; ++step)
      if (share(step) > share(worst)) worst = step;
    return worst;
  }
  return -1;
}

// Moves as much of each pair as is safe. A second move would leave nothing.
void move_step(std::span<std::byte> weights, int32_t step, std::vector<std::byte>& to) {
  for (size_t i = 0; i < weights.size(); i += 2) {
    const int first = +std::to_integer<int8_t>(weights[i]);
    const int second = +std::to_integer<int8_t>(weights[i + 1]);
    const int moved =
        std::clamp(second, -kLargestSum - std::min(first, 0), kLargestSum - std::max(first, 0));
    to.push_back(weights[i]);
    to.push_back(static_cast<std::byte>(moved));
    weights[i] = std::byte{0};
    weights[i + 1] = static_cast<std::byte>(second - moved);
  }
  const auto position = std::as_bytes(std::span(&step, 1));
  to.insert(to.end(), position.begin(), position.end());
}

// Of one vector of columns, in one tap of a block.
void add_list(const Run& all, int64_t length, ExtraSteps& extra) {
  int64_t count = extra.count();
  for (int64_t first = 0; first < all.steps; first += length) {
    const Run run = {all.start + (first * all.step_bytes), std::min(length, all.steps - first),
                     all.step_bytes, all.vector_bytes};
    for (int64_t step = worst_step(run); step >= 0; step = worst_step(run), ++count)
      move_step(std::span(run.start + (step * run.step_bytes), run.vector_bytes),
                static_cast<int32_t>(first + step), extra.steps);
  }
  extra.ends.push_back(count);
}

}  // namespace

void ExtraSteps::write(int lanes, std::span<std::byte> to) const {
  const int64_t table_bytes = bytes() - std::ssize(steps);
  std::vector<int64_t> offsets = {table_bytes};
  for (const int64_t end : ends) offsets.push_back(table_bytes + (end * step_bytes(lanes)));
  std::memcpy(to.data(), offsets.data(), table_bytes);
  std::ranges::copy(steps, to.begin() + table_bytes);
}

ExtraSteps take_extra_steps(const PanelLayout& layout, int lanes, int run,
                            std::span<std::byte> panels) {
  ONNXC_CHECK(layout.element_bytes == 1 && layout.parts.extent == kWordBytes && lanes % 2 == 0);
  int64_t taps = 1;
  for (const PanelLayout::Axis& tap : layout.taps) taps *= tap.extent;
  const int64_t step_bytes = layout.width * kWordBytes;
  const int64_t vector_bytes = lanes * kWordBytes;
  ExtraSteps extra;
  for (std::byte* at = panels.data(); at != panels.data() + panels.size();) {
    for (int64_t block = 0; block < layout.depth.extent; block += layout.block_depth) {
      const int64_t steps = std::min(layout.block_depth, layout.depth.extent - block);
      for (int64_t tap = 0; tap < taps; ++tap, at += steps * step_bytes)
        for (int64_t column = 0; column < step_bytes; column += vector_bytes)
          add_list({at + column, steps, step_bytes, vector_bytes}, run, extra);
    }
  }
  return extra;
}

}  // namespace onnxc::codegen::cpu
