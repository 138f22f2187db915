#include "api/tune/samples.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <string_view>
#include <utility>

#include "api/session/session.h"
#include "base/support/text.h"
#include "base/tensor/rows.h"
#include "runtime/exec/ports.h"

namespace onnxc::api::tuning {
namespace {

[[noreturn]] void refuse(std::string message, std::string advice) {
  throw Error({.kind = Kind::BadInput, .message = std::move(message), .advice = std::move(advice)});
}

Inputs in_plan_order(Feed& feed, const plan::Plan& plan) {
  Inputs inputs(plan.inputs.size());
  for (auto& [name, value] : feed.inputs) {
    const auto port = std::ranges::find(plan.inputs, name, &plan::Port::name);
    if (port != plan.inputs.end()) {
      inputs[port - plan.inputs.begin()] = std::move(value);
      continue;
    }
    if (std::ranges::count(plan.folded_inputs, name) != 0) {
      refuse(fmt::format("{} gives '{}', whose initializer is a constant", feed.source, name),
             fmt::format("Leave it out, or tune with keep_input={}.", name));
    }
    std::vector<std::string> names;
    for (const plan::Port& each : plan.inputs) names.push_back(each.name);
    refuse(fmt::format("{} gives '{}', and the model has no such input", feed.source, name),
           fmt::format("Name its arrays {}.", name_list(names)));
  }
  return inputs;
}

// The shape of each of the samples that a tensor holds; none unless it holds several. Where any
// size will do for the first axis, it is a batch only if the feed `is_alone`.
std::optional<Extents> shape_of_each(const Tensor& tensor, const plan::Port& port, bool is_alone) {
  Extents extents = tensor.extents();
  if (!port.ranked || extents.empty() || tensor.size() == 0) return std::nullopt;
  if (extents.size() == port.extents.size() + 1) return Extents(extents.begin() + 1, extents.end());
  if (extents.size() != port.extents.size() || extents[0] == port.extents[0]) return std::nullopt;
  const int64_t batch = port.extents[0] == plan::kNone && is_alone ? 1 : port.extents[0];
  if (batch <= 0 || extents[0] % batch != 0) return std::nullopt;
  extents[0] = batch;
  return extents;
}

Tensor part_of(const Tensor& whole, const Extents& extents, int64_t index) {
  const int64_t count = element_count(extents);
  if (whole.dtype() != DType::String && bit_width(whole.dtype()) >= 8) {
    return Tensor::borrow(whole.dtype(), extents,
                          whole.bytes() + byte_size(whole.dtype(), index * count),
                          std::make_shared<const Tensor>(whole));
  }
  Tensor part = Tensor::zeros(whole.dtype(), extents);
  copy_elements(part, 0, whole, index * count, count);
  return part;
}

// The sample itself, unless all of its inputs are stacks of one height.
std::vector<Sample> unstack(const Sample& stack, const plan::Plan& plan, bool is_alone) {
  std::map<size_t, Extents> shapes;
  std::optional<int64_t> height;
  for (size_t i = 0; i < stack.inputs.size(); ++i) {
    if (!stack.inputs[i]) continue;
    if (!stack.inputs[i]->is_tensor()) return {stack};
    const Tensor& tensor = stack.inputs[i]->tensor();
    const std::optional<Extents> shape = shape_of_each(tensor, plan.inputs[i], is_alone);
    if (!shape) return {stack};
    const int64_t count = tensor.size() / element_count(*shape);
    if (height.value_or(count) != count) return {stack};
    height = count;
    shapes[i] = *shape;
  }
  if (!height) return {stack};
  std::vector<Sample> samples;
  for (int64_t index = 0; index < *height; ++index) {
    Sample& sample = samples.emplace_back(fmt::format("item {} of {}", index, stack.source),
                                          Inputs(stack.inputs.size()));
    for (const auto& [input, shape] : shapes)
      sample.inputs[input] = part_of(stack.inputs[input]->tensor(), shape, index);
  }
  return samples;
}

// Minus infinity passes: masks hold it.
bool is_finite(const Tensor& tensor) {
  if (!is_float(tensor.dtype())) return true;
  constexpr int64_t kAtOnce = 4096;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  double row[kAtOnce];
  for (int64_t first = 0; first < tensor.size(); first += kAtOnce) {
    const int64_t count = std::min(kAtOnce, tensor.size() - first);
    read_row(tensor, first, std::span<double>(row, count));
    for (int64_t i = 0; i < count; ++i)
      if (!(row[i] < kInfinity)) return false;
  }
  return true;
}

void check(Sample& sample, const plan::Plan& plan) {
  for (size_t i = 0; i < plan.inputs.size(); ++i) {
    const plan::Port& port = plan.inputs[i];
    std::optional<RuntimeValue>& input = sample.inputs[i];
    if (!input && port.optional) continue;
    let_one_element_be_a_scalar(port, input);
    try {
      runtime::check_input(port, input);
    } catch (const Error& error) {
      Diagnostic diagnostic = error.diagnostics().front();
      diagnostic.message = fmt::format("in {}, {}", sample.source, diagnostic.message);
      diagnostic.advice =
          "Give each sample as one run takes it, or stack all of its inputs along a first axis.";
      throw Error(std::move(diagnostic));
    }
    if (input && !std::ranges::all_of(tensors_of(*input), is_finite)) {
      refuse(fmt::format("in {}, input '{}' is not finite", sample.source, port.name),
             "Leave that sample out, or correct what prepares it.");
    }
  }
}

std::vector<Tensor> tensors_of(const Sample& sample) {
  std::vector<Tensor> tensors;
  for (const std::optional<RuntimeValue>& input : sample.inputs)
    if (input) std::ranges::copy(tuning::tensors_of(*input), std::back_inserter(tensors));
  return tensors;
}

size_t hash_of(const Sample& sample) {
  size_t hash = 0;
  const auto add = [&](std::string_view bytes) {
    hash = (hash * 31) + std::hash<std::string_view>()(bytes);
  };
  for (const Tensor& tensor : tensors_of(sample)) {
    if (tensor.dtype() == DType::String) {
      std::ranges::for_each(tensor.elements<std::string>(), add);
    } else {
      add({reinterpret_cast<const char*>(tensor.bytes()), static_cast<size_t>(tensor.byte_size())});
    }
  }
  return hash;
}

// A copy among the held-out samples would not be unseen.
std::vector<Sample> distinct(std::vector<Sample> samples) {
  std::vector<Sample> kept;
  std::map<size_t, std::vector<size_t>> by_hash;
  for (Sample& sample : samples) {
    std::vector<size_t>& alike = by_hash[hash_of(sample)];
    if (std::ranges::any_of(alike,
                            [&](size_t i) { return tensors_of(kept[i]) == tensors_of(sample); }))
      continue;
    alike.push_back(kept.size());
    kept.push_back(std::move(sample));
  }
  return kept;
}

void check_count(size_t given, size_t different) {
  if (different >= kLeastSamples) return;
  const std::string advice = fmt::format(
      "Give at least {} different real inputs. 100 to 200 are better, and need no labels.",
      kLeastSamples);
  if (given == different)
    refuse(fmt::format("too few samples to judge a loss: there are {}", given), advice);
  refuse(different == 1 ? fmt::format("the {} samples are all alike", given)
                        : fmt::format("only {} of the {} samples differ", different, given),
         advice);
}

}  // namespace

std::vector<Tensor> tensors_of(const RuntimeValue& value) {
  if (value.is_tensor()) return {value.tensor()};
  std::vector<Tensor> tensors;
  for (const RuntimeValue& item : value.items().subspan(value.is(Container::Map) ? 1 : 0))
    std::ranges::copy(tensors_of(item), std::back_inserter(tensors));
  return tensors;
}

int64_t element_count_of(const Sample& sample) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors_of(sample)) count += tensor.size();
  return count;
}

std::vector<Sample> prepare_samples(std::vector<Feed> feeds, const plan::Plan& plan) {
  std::vector<Sample> samples;
  for (Feed& feed : feeds) {
    for (Sample& sample :
         unstack({feed.source, in_plan_order(feed, plan)}, plan, feeds.size() == 1)) {
      check_interruption();
      check(sample, plan);
      samples.push_back(std::move(sample));
    }
  }
  const size_t given = samples.size();
  samples = distinct(std::move(samples));
  check_count(given, samples.size());
  // Samples often come sorted by class or by source. std::shuffle differs between libraries.
  std::mt19937 random(1);
  for (size_t i = samples.size() - 1; i > 0; --i)
    std::swap(samples[i], samples[random() % (i + 1)]);
  return samples;
}

}  // namespace onnxc::api::tuning
