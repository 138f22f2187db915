// How far the outputs of a tuned model lie from those of the float32 model.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "ir/graph.h"

namespace onnxc::api::tuning {

enum class Metric : uint8_t {
  Top1,        // The share of labels, or of highest scores, that differ.
  Divergence,  // exp(mean KL(float32 || tuned)) - 1: how much perplexity grows.
  Cosine,      // 1 - the mean cosine.
  Relative,    // The norm of the errors over that of the float32 values.
  Custom,      // The mean of the user's function.
};
inline constexpr std::string_view kMetricNames[] = {"top1", "divergence", "cosine", "relative",
                                                    "custom"};
inline std::string_view name_of(Metric metric) { return kMetricNames[static_cast<size_t>(metric)]; }
Metric metric_named(std::string_view name);  // Not Custom. Throws Kind::BadArgument.

// For an output of this name, by how the graph computes it and by what one run gave.
Metric pick_metric(const std::string& name, Value output, const RuntimeValue& example);
// Why the metric would say nothing about such values. Empty if it suits them.
std::string why_unsuited(Metric metric, const RuntimeValue& example);

// One sample's part in a loss, which follows from all `error`s over all `weight`s.
struct Tally {
  double error = 0;
  double weight = 0;
};

// Values of another shape are wholly wrong, and new NaNs and infinities infinitely so.
Tally compare(Metric metric, const RuntimeValue& reference, const RuntimeValue& tuned);

double loss_of(Metric metric, std::span<const Tally> tallies);
// What the loss on all such inputs is unlikely to exceed, if `count` samples show what these do:
// it allows for `errors` standard errors.
double loss_bound(Metric metric, std::span<const Tally> tallies, double errors, size_t count);

}  // namespace onnxc::api::tuning
