#include "opt/precision/presets.h"

#include <fmt/core.h>

#include "opt/passes/dot_products.h"

namespace onnxc::opt {
namespace {

using enum Precision;

// Below these, measuring and rounding the input costs more than integer products save.
constexpr int64_t kLeastDepth = 32;
constexpr int64_t kLeastUsesOfInput = 32;
// With fewer, it reads an image or a signal, whose fine detail all later layers depend on.
constexpr int64_t kLeastChannels = 8;
constexpr int64_t kLeastPackedWeights = 16384;  // Fewer stay in the cache as floats.

LayerPrecision spared(std::string why) { return {.why = std::move(why)}; }

LayerPrecision if_possible(const Layer& layer, Precision precision) {
  std::string why = why_impossible(layer, precision);
  return why.empty() ? LayerPrecision{.precision = precision} : spared(std::move(why));
}

LayerPrecision in_narrow_floats(const Layer& layer, Precision precision, const Target& target) {
  if (compute_type(layer.contraction.primitive().operation) == ComputeType::F16 ||
      compute_type(layer.contraction.primitive().operation) == ComputeType::Bf16)
    return spared("the model has it in 16 bits already");
  // A GPU widens packed weights to any float, and a CPU only to f32.
  if (layer.has_quantised_weights && (layer.has_quantised_input || !target.gpu))
    return spared("the model has quantised it already");
  if (!gains_from_rounding(layer.contraction)) return spared("it sums too few channels to gain");
  return {.precision = precision};
}

LayerPrecision in_bytes(const Layer& layer, Precision precision, const Target& target) {
  if (layer.kind == Layer::Kind::Attention) {
    if (target.bf16_dot && !target.gpu) return in_narrow_floats(layer, Bf16, target);
    return spared("a softmax magnifies the errors of 8 bits");
  }
  if (std::string why = why_impossible(layer, precision); !why.empty()) return spared(why);
  Dim uses_of_input = layer.weights().dim(-1);
  if (layer.kind == Layer::Kind::Convolution) {
    if (layer.weights().dim(1).constant() < kLeastChannels)
      return spared("it sums too few channels to gain, or to average its errors out");
    uses_of_input = product(layer.weights().shape()) / layer.input().dim(1);
  }
  if (layer.depth().constant() < kLeastDepth || uses_of_input.range().max < kLeastUsesOfInput)
    return spared("it is too small to pay for rounding its input");
  return {.precision = precision};
}

LayerPrecision with_packed_weights(const Layer& layer, Precision precision) {
  if (layer.has_weights() && product(layer.weights().shape()).constant() < kLeastPackedWeights)
    return spared("it has too few weights to gain");
  if (precision == Int8Weights) return if_possible(layer, precision);
  std::string why = why_impossible(layer, precision);
  if (why.empty() && !layer.is_last) return {.precision = precision};
  LayerPrecision wider = if_possible(layer, Int8Weights);
  if (wider.why.empty()) wider.why = why.empty() ? "its errors would reach the output whole" : why;
  return wider;
}

LayerPrecision choose(const Layer& layer, Precision preset, const Target& target) {
  if (std::string why = why_no_gain(preset, target); !why.empty()) return spared(std::move(why));
  switch (preset) {
    case F32:
      return {};
    case Bf16:
    case Tf32:
    case F16:
      return in_narrow_floats(layer, preset, target);
    case Int8:
      return in_bytes(layer, fastest_bytes(target), target);
    case Int7:
      return in_bytes(layer, preset, target);
    case Int8Weights:
    case Int4Weights:
      return with_packed_weights(layer, preset);
  }
  ONNXC_UNREACHABLE();
}

}  // namespace

std::string why_no_gain(Precision precision, const Target& target) {
  if (precision == Bf16 && !target.bf16_dot)
    return fmt::format("the target {} has no instruction for bfloat16", target.name);
  if (multiplies_bytes(precision) && target.integer_dot == IntegerDot::Pairs &&
      !target.multiplies_pairs)
    return fmt::format("the target {} has no dot product of bytes", target.name);
  return {};
}

Precision fastest_bytes(const Target& target) {
  return target.integer_dot == IntegerDot::Pairs ? Int7 : Int8;
}

PrecisionMap preset_map(std::span<const Layer> layers, Precision preset, const Target& target) {
  PrecisionMap map;
  for (const Layer& layer : layers)
    map.layers.emplace_back(choose(layer, preset, target)).layer = layer.name;
  return map;
}

}  // namespace onnxc::opt
