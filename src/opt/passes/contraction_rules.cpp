// Work around a matmul or a convolution that its weights, its bias or its window can do.
#include <algorithm>
#include <cmath>

#include "ir/builder.h"
#include "opt/passes/rules.h"
#include "opt/passes/simplify.h"

namespace onnxc::opt::rules {
namespace {

int channel_axis(Value contraction) {
  return contraction.op() == Op::MatMul ? contraction.rank() - 1 : 1;
}

// One finite number for each of the contraction's channels, or one for all.
bool is_channel_constant(Value value, Value contraction) {
  for (int axis = 0; axis < value.rank(); ++axis) {
    const bool is_channels =
        axis == channel_axis(contraction) && value.dim(axis) == contraction.dim(axis);
    if (value.dim(axis) != 1 && !is_channels) return false;
  }
  const std::optional<Tensor> tensor = small_constant(value);
  if (!tensor) return false;
  const std::vector<double> numbers = tensor->to_floats();
  return std::all_of(numbers.begin(), numbers.end(), [](double x) { return std::isfinite(x); });
}

// The first operand of a primitive, where that is a contraction or a contraction plus a bias.
struct Layer {
  Value contraction;
  Value biased;  // The addition, if there is one.
};

// Matches `layer op constant`, where nothing else needs the layer.
std::optional<Layer> layer_under(Value value, BinaryOp op, const RewriteContext& context) {
  if (!is_binary(value, op) || !is_wide_float(value.dtype())) return std::nullopt;
  Layer layer = {.contraction = value.operand(0)};
  if (is_binary(layer.contraction, BinaryOp::Add))
    layer = {.contraction = value.operand(0).operand(0), .biased = value.operand(0)};
  const auto fits = [&](Value user) {
    return context.use_count(user.operand(0)) == 1 && user.shape() == layer.contraction.shape() &&
           is_channel_constant(user.operand(1), layer.contraction);
  };
  if (!is_contraction(layer.contraction) || !fits(value) || (layer.biased && !fits(layer.biased)))
    return std::nullopt;
  return layer;
}

}  // namespace

//   (convolution x w + b) * s   ->   convolution x (w * s) + b * s
//
// One scale for all channels is left to the epilogue, where it costs next to nothing.
std::optional<Value> fold_scale_into_weights(Value value, const RewriteContext& context) {
  const std::optional<Layer> layer = layer_under(value, BinaryOp::Multiply, context);
  if (!layer) return std::nullopt;
  const Value contraction = layer->contraction;
  const Value weights = contraction.operand(1);
  const Value scale = value.operand(1);
  // Weights that the program keeps in 16 bits or quantised would have to be stored as floats.
  const bool is_encoded = weights.op() == Op::Cast || (contraction.op() == Op::MatMul &&
                                                       under_views(weights).op() == Op::Dequantize);
  const ComputeType compute = compute_type(contraction.primitive().operation);
  const bool is_rounded = compute != ComputeType::Full && compute != ComputeType::AllowInt8;
  if (is_rounded || has_one_element(scale) || !weights.is_constant() ||
      weights.dtype() != scale.dtype() || is_encoded)
    return std::nullopt;

  Shape along_weights(weights.rank(), 1);
  along_weights[contraction.op() == Op::MatMul ? weights.rank() - 1 : 0] =
      scale.dim(channel_axis(contraction));
  const Value scaled = make_binary(BinaryOp::Multiply, weights, reshaped(scale, along_weights));
  const Value result = remake(contraction, {contraction.operand(0), scaled});
  if (!layer->biased) return result;
  const Value bias = make_binary(BinaryOp::Multiply, layer->biased.operand(1), scale);
  return remake(layer->biased, {result, bias});
}

//   (convolution x w + a) + b   ->   convolution x w + (a + b)
//
// Two one-element biases are left to `merge_scalars`.
std::optional<Value> merge_biases(Value value, const RewriteContext& context) {
  const std::optional<Layer> layer = layer_under(value, BinaryOp::Add, context);
  if (!layer || !layer->biased) return std::nullopt;
  const Value first = layer->biased.operand(1);
  if (has_one_element(first) && has_one_element(value.operand(1))) return std::nullopt;
  const Value bias = make_binary(BinaryOp::Add, first, value.operand(1));
  if (!is_channel_constant(bias, layer->contraction)) return std::nullopt;
  return remake(layer->biased, {layer->contraction, bias});
}

// A convolution skips what lies outside its operand, so it needs no zeros there.
std::optional<Value> fold_pad_into_window(Value value, const RewriteContext&) {
  Value x;
  if (!matches(value, m::op(Op::Convolution, m::op(Op::Pad, m::capture(x), m::number(0)))) ||
      value.operand_count() > 2)
    return std::nullopt;
  const Value padded = value.operand(0);
  if (x.dim(0) != padded.dim(0) || x.dim(1) != padded.dim(1)) return std::nullopt;
  Convolution convolution = *value.as<Convolution>();
  Shape& before = convolution.window.before;
  for (size_t axis = 0; axis < before.size(); ++axis)
    before[axis] = before[axis] + padded.as<Pad>()->before[axis + 2];
  return make(value, std::move(convolution), {x, value.operand(1)});
}

}  // namespace onnxc::opt::rules
