#include "opt/precision/int7.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/support/checked.h"

namespace onnxc::opt {
namespace {

constexpr int64_t kRun = 16;
constexpr int kSumsOfARun = 4;  // For each half, the positive weights and then the negative.
constexpr float kLargestSum = 128;
constexpr float kLargestRounding = 4;  // Of a sum of eight.
// A finer scale makes the largest sums too large, and their weights must shrink. The squared error
// of a column is least where that takes about one step for this many weights.
constexpr double kWeightsPerExcess = 256;

int64_t half_of(int64_t place) { return place / 2 % 2; }

struct Run {
  int64_t first;
  int64_t stride;
  int64_t count;
};

template <class Body>
void for_each_run(int64_t channels, int64_t taps, const Body& body) {
  for (int64_t channel = 0; channel < channels; channel += kRun)
    for (int64_t tap = 0; tap < taps; ++tap)
      body(Run{(channel * taps) + tap, taps, std::min(kRun, channels - channel)});
}

// For each sum, the scale at which it is the largest allowed.
std::vector<float> scales_of_sums(std::span<const float> weights, int64_t taps) {
  const int64_t channels = std::ssize(weights) / taps;
  std::vector<float> scales(ceil_divide(channels, kRun) * taps * kSumsOfARun);
  float* to = scales.data();
  for_each_run(channels, taps, [&](const Run& run) {
    std::array<float, kRun> x = {};
    for (int64_t i = 0; i < run.count; ++i) x[i] = weights[run.first + (i * run.stride)];
    std::array<float, 4> positive = {};
    std::array<float, 4> all = {};
    for (int64_t word = 0; word < kRun; word += 4) {
      for (int64_t i = 0; i < 4; ++i) {
        const float share = x[word + i] / kLargestSum;
        positive[i] += share > 0 ? share : 0;
        all[i] += share;
      }
    }
    for (const int i : {0, 2}) {
      *to++ = positive[i] + positive[i + 1];
      *to++ = positive[i] + positive[i + 1] - all[i] - all[i + 1];
    }
  });
  return scales;
}

// The scale at which the sums are too large by `excess` steps in all. Newton's method reaches it
// from below.
float scale_for_excess(std::span<const float> scales, double excess) {
  const double slack = excess / kLargestSum;
  auto scale = static_cast<float>(std::ranges::max(scales) / (1 + slack));
  for (;;) {
    double total = 0;
    double count = slack;
    for (const float own : scales) {
      if (own <= scale) continue;
      total += own;
      ++count;
    }
    const auto next = static_cast<float>(total / count);
    if (next <= scale) return scale;
    scale = next;
  }
}

// Takes steps off the weights that rounding raised the most, until the sum is allowed.
void shrink(const Run& run, int half, int sign, std::span<const float> exact, int8_t* values) {
  for (;;) {
    float sum = 0;
    int64_t raised = -1;
    const auto rise = [&](int64_t k) {
      return static_cast<float>(sign) * (static_cast<float>(values[k]) - exact[k]);
    };
    for (int64_t i = 0; i < run.count; ++i) {
      const int64_t k = run.first + (i * run.stride);
      if (half_of(i) != half || sign * values[k] <= 0) continue;
      sum += static_cast<float>(sign * values[k]);
      if (raised < 0 || rise(k) > rise(raised)) raised = k;
    }
    if (sum <= kLargestSum) return;
    values[raised] = static_cast<int8_t>(values[raised] - sign);
  }
}

}  // namespace

float round_to_int7(std::span<float> weights, int64_t taps, float least_scale, int8_t* values) {
  const std::vector<float> scales = scales_of_sums(weights, taps);
  const float scale =
      std::max(least_scale,
               scale_for_excess(scales, static_cast<double>(weights.size()) / kWeightsPerExcess));
  const float factor = 1 / scale;
  for (size_t k = 0; k < weights.size(); ++k) {
    weights[k] *= factor;
    values[k] = static_cast<int8_t>((weights[k] + 0x1.8p23F) - 0x1.8p23F);  // Halves go to even.
  }
  const float surely_safe = scale * (1 - (kLargestRounding / kLargestSum));
  const float* own = scales.data();
  for_each_run(std::ssize(weights) / taps, taps, [&](const Run& run) {
    for (int sum = 0; sum < kSumsOfARun; ++sum)
      if (*own++ > surely_safe) shrink(run, sum / 2, sum % 2 == 0 ? 1 : -1, weights, values);
  });
  for (size_t k = 0; k < weights.size(); ++k) weights[k] = static_cast<float>(values[k]) * scale;
  return scale;
}

}  // namespace onnxc::opt
