#include "opt/precision/apply.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "opt/passes/copier.h"
#include "opt/passes/rules.h"
#include "opt/passes/simplify.h"
#include "opt/precision/rounded_inputs.h"
#include "opt/precision/rounded_weights.h"

namespace onnxc::opt {
namespace {

using enum BinaryOp;

std::string why_unfit(const Calibration& calibration, const Layer& layer) {
  if (!layer.has_weights())
    return "its calibration needs constant weights, which a kept or a given input is not";
  const Dim channels = layer.input().dim(layer.channel_axis());
  for (const auto& [name, numbers] :
       {std::pair("factors", &calibration.factors), {"means", &calibration.means}}) {
    if (!numbers->empty() && channels != std::ssize(*numbers))
      return fmt::format("it has {} channels, and there are {} {}", to_string(channels),
                         numbers->size(), name);
  }
  if (!std::ranges::all_of(calibration.factors, [](float x) { return x > 0 && std::isnormal(x); }))
    return "its factors are not all positive and finite";
  if (!std::ranges::all_of(calibration.means, [](float x) { return std::isfinite(x); }))
    return "its means are not all finite";
  const Interval range = calibration.range.value_or(Interval());
  if (!std::isfinite(range.least) || !std::isfinite(range.most) || range.least > range.most)
    return "its range is not two finite numbers, the least first";
  return calibration.is_shared && !calibration.range ? "its input is shared, and has no range" : "";
}

[[noreturn]] void refuse(std::string message, SourceNode node = {}) {
  throw Error({.kind = Kind::BadArgument,
               .message = std::move(message),
               .advice = "Correct the precision map, or make it again with `onnxc tune`.",
               .node = std::move(node)});
}

ComputeType compute_type_for(Precision precision) {
  if (precision == Precision::Int8) return ComputeType::Int8Rows;
  if (precision == Precision::Int7) return ComputeType::Int7Rows;
  if (precision == Precision::Tf32) return ComputeType::Tf32;
  return precision == Precision::F16 ? ComputeType::F16 : ComputeType::Bf16;
}

// Weights that have their output channels first, as the contraction takes them.
Value as_right_operand(Value weights, Value contraction) {
  if (contraction.op() == Op::Convolution) return weights;
  const Value right = contraction.operand(1);
  const Value matrix = reshaped(weights, {right.dim(-1), right.dim(-2)});
  return reshaped(add_inferred(Transpose{{1, 0}}, {matrix}), right.shape());
}

class Application final : public Copier {
 public:
  Application(Graph& graph, std::span<const Layer> layers,
              std::span<const LayerPrecision> precisions)
      : Copier(graph) {
    for (size_t i = 0; i < layers.size(); ++i) {
      if (precisions[i].precision == Precision::F32) continue;
      const Choice choice = {layers[i], precisions[i].precision,
                             precisions[i].input ? *precisions[i].input : uncalibrated_};
      choices_.emplace(choice.layer.contraction.id(), choice);
      if (choice.is_static() && choice.calibration.is_shared)
        shared_.emplace(choice.layer.input().id(), choice);
    }
  }

  using Copier::copy_graph;

 private:
  struct Choice {
    const Layer& layer;
    Precision precision;
    const Calibration& calibration;

    bool is_static() const {
      return layer.has_weights() && multiplies_bytes(precision) && calibration.range;
    }
  };

  using RoundingKey = std::tuple<ValueId, RegionId, int, uint8_t, float, std::vector<float>>;

  void visit(ValueId id) override {
    const auto found = choices_.find(id);
    const bool rounds_itself = found != choices_.end() && found->second.is_static();
    std::map<ValueId, Value> exact;
    for (const ValueId operand : source.at(id).operands) {
      const auto shared = shared_.find(operand);
      if (shared == shared_.end() || rounds_itself || exact.contains(operand)) continue;
      const auto& [layer, precision, calibration] = shared->second;
      target->set_origins(source.at(operand).origins);
      const int axis = layer.channel_axis();
      const RoundedInput rounded = rounded_once(copies[operand], shared->second);
      exact[operand] = std::exchange(copies[operand], restore(rounded, axis, calibration));
    }
    copy(id);
    for (const auto& [operand, value] : exact) copies[operand] = value;
    if (found != choices_.end()) copies[id] = narrowed(copies[id], found->second);
  }

  Value narrowed(Value contraction, const Choice& choice) {
    const auto& [layer, precision, calibration] = choice;
    if (!has_integer_weights(precision) || !layer.has_weights())
      return make(contraction, with_compute_type(contraction, compute_type_for(precision)),
                  contraction.operands());
    const std::optional<RoundedWeights> weights = round_weights(layer, precision, calibration);
    if (!weights) return contraction;
    contraction =
        rules::fold_pad_into_window(contraction, RewriteContext(*target)).value_or(contraction);
    const Value result = multiplies_bytes(precision) ? by_bytes(contraction, choice, *weights)
                                                     : by_floats(contraction, choice, *weights);
    if (!weights->bias) return result;
    return make_binary(Add, result,
                       along_axis(weights->bias->elements<float>(), result, layer.channel_axis()));
  }

  // Queries, keys and values share it, and so their rounding.
  Value smoothed(Value x, const Choice& choice) {
    const auto& [layer, precision, calibration] = choice;
    const int axis = layer.channel_axis();
    const auto with = [&](BinaryOp op, const std::vector<float>& numbers) {
      Value& constant = channel_constants_[{target->current_region(), x.rank(), axis, numbers}];
      if (!constant) constant = along_axis(numbers, x, axis);
      return make_binary(op, x, constant);
    };
    if (centres_input(layer, precision, calibration)) x = with(Subtract, calibration.means);
    return calibration.factors.empty() ? x : with(Multiply, calibration.factors);
  }

  // The graph does not see that long lists of factors are equal, and would store the floats.
  RoundedInput rounded_once(Value x, const Choice& choice) {
    const int axis = choice.layer.channel_axis();
    const Grid grid = grid_for(choice.calibration.range.value());
    const RoundingKey key = {x.id(),     target->current_region(),  axis, grid.zero_point,
                             grid.scale, choice.calibration.factors};
    const auto [entry, is_new] = rounded_.try_emplace(key);
    if (is_new) entry->second = round_statically(x, axis, choice.calibration);
    return entry->second;
  }

  RoundedInput rounded_input(Value contraction, const Choice& choice) {
    const Value x = contraction.operand(0);
    if (choice.is_static()) return rounded_once(x, choice);
    if (contraction.op() == Op::MatMul) return round_rows(smoothed(x, choice));
    return round_images(smoothed(x, choice), may_be_negative(choice.layer.input()));
  }

  Value by_bytes(Value contraction, const Choice& choice, const RoundedWeights& weights) {
    const RoundedInput input = rounded_input(contraction, choice);
    const Value left =
        add_inferred(Dequantize{}, {input.bytes, make_cast(input.zero_point, DType::I32)});
    const Value right = make_cast(constant(*target, weights.values), DType::I32);
    const Value sums = add_inferred(with_compute_type(contraction, ComputeType::Int8),
                                    {left, as_right_operand(right, contraction)},
                                    {DType::I32, contraction.shape()});
    const Value steps = make_cast(sums, DType::F32);
    const Value scales =
        along_axis(weights.scales.elements<float>(), steps, choice.layer.channel_axis());
    if (input.scale.is_constant())
      return make_binary(Multiply, steps, make_binary(Multiply, scales, input.scale));
    return make_binary(Multiply, make_binary(Multiply, steps, input.scale), scales);
  }

  Value by_floats(Value contraction, const Choice& choice, const RoundedWeights& weights) {
    Extents extents = weights.scales.extents();
    extents.push_back(1);
    const Value scales = constant(*target, weights.scales.reshaped(extents));
    const Value real = add_inferred(
        Dequantize{}, {constant(*target, weights.values), make_number(scales, 0), scales});
    const bool in_blocks = choice.precision == Precision::Int4Weights;
    return make(contraction, MatMul{in_blocks ? ComputeType::AllowInt8 : ComputeType::Full},
                {smoothed(contraction.operand(0), choice), as_right_operand(real, contraction)});
  }

  Calibration uncalibrated_;
  std::map<ValueId, Choice> choices_;  // By contraction.
  std::map<ValueId, Choice> shared_;   // By input.
  std::map<RoundingKey, RoundedInput> rounded_;
  // By region, rank, axis and elements.
  std::map<std::tuple<RegionId, int, int, std::vector<float>>, Value> channel_constants_;
};

}  // namespace

std::vector<LayerPrecision> match_layers(const PrecisionMap& map, std::span<const Layer> layers,
                                         bool may_lack_layers) {
  std::map<std::string_view, const LayerPrecision*> unmatched;
  for (const LayerPrecision& entry : map.layers) {
    if (!unmatched.emplace(entry.layer, &entry).second)
      refuse(fmt::format("the precision map names the layer '{}' twice", entry.layer));
  }
  std::vector<LayerPrecision> precisions;
  for (const Layer& layer : layers) {
    const auto entry = unmatched.extract(layer.name);
    const LayerPrecision& chosen =
        precisions.emplace_back(entry ? *entry.mapped() : LayerPrecision{layer.name});
    std::string why = why_impossible(layer, chosen.precision);
    if (why.empty() && chosen.input &&
        (layer.has_weights() || has_integer_weights(chosen.precision)))
      why = why_unfit(*chosen.input, layer);
    if (why.empty()) continue;
    refuse(fmt::format("the layer '{}' cannot compute in {}: {}", layer.name,
                       name_of(chosen.precision), why),
           layer.contraction.graph().source_of(layer.contraction.id()));
  }
  if (!unmatched.empty() && !may_lack_layers) {
    refuse(fmt::format("the precision map names '{}', which is no matmul or convolution of floats",
                       unmatched.begin()->first));
  }
  return precisions;
}

std::shared_ptr<Graph> apply_precisions(Graph& graph, std::span<const Layer> layers,
                                        std::span<const LayerPrecision> precisions) {
  return Application(graph, layers, precisions).copy_graph();
}

}  // namespace onnxc::opt
