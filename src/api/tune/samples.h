// The samples that a model is tuned on: checked, and divided between the search and its judgement.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/format/plan.h"

namespace onnxc::api::tuning {

// The inputs of one run, or of several, stacked along a first axis.
struct Feed {
  std::string source;  // For messages: "'a.npz'", "sample 3".
  std::map<std::string, RuntimeValue> inputs;
};

using Inputs = std::vector<std::optional<RuntimeValue>>;  // In the plan's order.

struct Sample {
  std::string source;
  Inputs inputs;
};

inline constexpr size_t kLeastSamples = 16;

// The distinct samples, in a mixed order that is always the same. Throws Kind::BadInput for one
// that does not fit the model or is not finite, and if there are too few.
std::vector<Sample> prepare_samples(std::vector<Feed> feeds, const plan::Plan& plan);

// Of a tensor, itself. Of a container, its tensors, without the keys of maps.
std::vector<Tensor> tensors_of(const RuntimeValue& value);

int64_t element_count_of(const Sample& sample);

}  // namespace onnxc::api::tuning
