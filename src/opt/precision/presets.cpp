#include "opt/precision/presets.h"

#include <fmt/core.h>

#include <algorithm>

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
constexpr int64_t kLeastRows = 8;
constexpr const char* kFewRows = "it may have too few queries to pay for rounding keys and values";

LayerPrecision spared(std::string why) { return {.why = std::move(why)}; }

LayerPrecision if_possible(const Layer& layer, Precision precision) {
  std::string why = why_impossible(layer, precision);
  return why.empty() ? LayerPrecision{.precision = precision} : spared(std::move(why));
}

// For a product of activations, whose kernel would round all keys or values for each new token.
// Where there are as many of those as queries, a few cost little.
bool may_have_few_rows(const Layer& layer) {
  const Value product = layer.contraction;
  const Dim rows = product.graph().resolve(product.dim(-2));
  const auto is_as_many = [&](Dim dim) { return product.graph().resolve(dim) == rows; };
  return rows.range().min < kLeastRows && !is_as_many(product.dim(-1)) &&
         !is_as_many(layer.depth());
}

// Winograd's method saves f32 more than half of its work there, and bf16 cannot use it.
bool suits_large_winograd_tiles(const Layer& layer) {
  constexpr int64_t kLeastWinogradChannels = 32;
  constexpr int64_t kLeastPixels = 400;
  if (layer.kind != Layer::Kind::Convolution) return false;
  const Convolution& convolution = *layer.contraction.as<Convolution>();
  const Window& window = convolution.window;
  const auto is_three = [](Dim size) { return size == 3; };
  const auto is_one = [](int64_t stride) { return stride == 1; };
  return convolution.groups == 1 && window.sizes.size() > 1 &&
         std::ranges::all_of(window.sizes, is_three) &&
         std::ranges::all_of(window.strides, is_one) &&
         min(layer.weights().dim(0), layer.weights().dim(1)).range().min >=
             kLeastWinogradChannels &&
         product(std::span(layer.contraction.shape()).subspan(2)).range().max >= kLeastPixels;
}

LayerPrecision in_narrow_floats(const Layer& layer, Precision precision, const Target& target) {
  if (compute_type(layer.contraction.primitive().operation) == ComputeType::F16 ||
      compute_type(layer.contraction.primitive().operation) == ComputeType::Bf16)
    return spared("the model has it in 16 bits already");
  // A GPU widens packed weights to any float, and a CPU only to f32.
  if (layer.has_quantised_weights && (layer.has_quantised_input || !target.gpu))
    return spared("the model has quantised it already");
  if (!gains_from_rounding(layer.contraction)) return spared("it sums too few channels to gain");
  if (precision == Bf16 && !target.gpu && target.matrix_unit == MatrixUnit::None &&
      suits_large_winograd_tiles(layer))
    return spared("Winograd's method is faster in f32");
  const std::span<const Dim> right = layer.weights().shape();
  const bool has_heads =
      layer.kind == Layer::Kind::Attention && product(right.first(right.size() - 2)) != 1;
  if (!target.gpu && has_heads && may_have_few_rows(layer)) return spared(kFewRows);
  return {.precision = precision};
}

LayerPrecision in_bytes(const Layer& layer, Precision precision, const Target& target) {
  if (layer.kind == Layer::Kind::Attention) {
    if (target.gpu) return spared("a GPU multiplies two activations only as floats");
    if (may_have_few_rows(layer)) return spared(kFewRows);
    if (!gains_from_rounding(layer.contraction)) return spared("it sums too few channels to gain");
    return if_possible(layer, precision);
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
