// Work around a matmul or a convolution that its weights, its bias or its window can do.
#include <algorithm>
#include <cmath>

#include "ir/builder.h"
#include "passes/patterns.h"
#include "passes/rules.h"

namespace onnxc::rules {
namespace {

// A rule looks this far at most, which keeps a round linear.
constexpr size_t kMaxTerms = 16;
constexpr int kLongestWeightChain = 32;

int channel_axis(Value contraction) {
  return contraction.op() == Op::MatMul ? contraction.rank() - 1 : 1;
}

// One finite number for each of the contraction's channels, or one for all.
bool is_channel_constant(Value value, Value contraction, const RewriteContext& context) {
  for (int axis = 0; axis < value.rank(); ++axis) {
    const bool is_channels =
        axis == channel_axis(contraction) && value.dim(axis) == contraction.dim(axis);
    if (value.dim(axis) != 1 && !is_channels) return false;
  }
  const std::optional<Tensor> tensor = small_constant(value, context);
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
           is_channel_constant(user.operand(1), layer.contraction, context);
  };
  if (!is_contraction(layer.contraction) || !fits(value) || (layer.biased && !fits(layer.biased)))
    return std::nullopt;
  return layer;
}

// The terms of a sum, from left to right, through the additions that nothing else needs.
std::vector<Value> terms_of(Value sum, const RewriteContext& context) {
  std::vector<Value> terms;
  std::vector<Value> work = {sum.operand(1), sum.operand(0)};
  while (!work.empty()) {
    const Value term = work.back();
    work.pop_back();
    if (is_binary(term, BinaryOp::Add) && term.shape() == sum.shape() &&
        context.use_count(term) == 1 && terms.size() + work.size() + 2 <= kMaxTerms) {
      work.insert(work.end(), {term.operand(1), term.operand(0)});
    } else {
      terms.push_back(term);
    }
  }
  return terms;
}

// Whether the weights are constant, and not widened from what the model stores.
bool is_stored_wide(Value weights, const RewriteContext& context) {
  if (!context.is_constant(weights)) return false;
  for (int i = 0; i < kLongestWeightChain && weights.operand_count() > 0; ++i) {
    if (weights.op() == Op::Cast || weights.op() == Op::Broadcast) return false;
    weights = weights.operand(0);
  }
  return weights.op() == Op::Constant;
}

// Where the filters of `inner` begin within those of `outer`, if `outer` reads all that it reads.
std::optional<Shape> place_within(Value inner, Value outer) {
  const auto& [small, small_groups] = *inner.as<Convolution>();
  const auto& [large, large_groups] = *outer.as<Convolution>();
  if (inner.operand(0) != outer.operand(0) || inner.shape() != outer.shape() ||
      small_groups != large_groups || small.strides != large.strides)
    return std::nullopt;
  Shape starts(2);
  for (size_t axis = 0; axis < small.sizes.size(); ++axis) {
    const Dim lead = large.before[axis] - small.before[axis];
    const int64_t dilation = large.dilations[axis];
    const Dim start = lead / dilation;
    if ((small.sizes[axis] != 1 && small.dilations[axis] != dilation) || !lead.is_constant() ||
        lead % dilation != 0 || !at_least(start, 0).proved() ||
        !at_most(start + small.sizes[axis], large.sizes[axis]).proved())
      return std::nullopt;
    starts.push_back(start);
  }
  return starts;
}

// One convolution that gives the sum of the two.
std::optional<Value> absorb(Value inner, Value outer) {
  const std::optional<Shape> starts = place_within(inner, outer);
  if (!starts) return std::nullopt;
  const Value filters = outer.operand(1);
  Value padded = inner.operand(1);
  if (padded.shape() != filters.shape())
    padded =
        make(padded, Pad{*starts}, {padded, reshaped(make_number(padded, 0), {})}, filters.shape());
  return remake(outer, {outer.operand(0), make_binary(BinaryOp::Add, filters, padded)},
                outer.shape());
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
  // Weights that are stored narrow would have to be stored wide.
  if (has_one_element(scale) || !context.is_constant(weights) || weights.dtype() != scale.dtype() ||
      weights.op() == Op::Cast)
    return std::nullopt;

  Shape along_weights(weights.rank(), 1);
  along_weights[contraction.op() == Op::MatMul ? weights.rank() - 1 : 0] =
      scale.dim(channel_axis(contraction));
  const Value scaled = make_binary(BinaryOp::Multiply, weights, reshaped(scale, along_weights));
  const Value result = remake(contraction, {contraction.operand(0), scaled}, value.shape());
  if (!layer->biased) return result;
  const Value bias = make_binary(BinaryOp::Multiply, layer->biased.operand(1), scale);
  return remake(layer->biased, {result, bias}, value.shape());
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
  if (!is_channel_constant(bias, layer->contraction, context)) return std::nullopt;
  return remake(layer->biased, {layer->contraction, bias}, value.shape());
}

// Branches that were trained side by side, as in RepVGG, run as one.
//
//   (convolution x v + a) + (convolution x w + b)   ->   convolution x (v + w) + a + b
std::optional<Value> merge_parallel_convolutions(Value value, const RewriteContext& context) {
  if (!is_binary(value, BinaryOp::Add) || !is_wide_float(value.dtype())) return std::nullopt;
  std::vector<Value> terms = terms_of(value, context);
  std::vector<Value> branches = terms;
  std::erase_if(branches, [&](Value term) {
    return term.op() != Op::Convolution || context.use_count(term) != 1 ||
           term.shape() != value.shape() || term.operand(1).dtype() != value.dtype() ||
           !is_stored_wide(term.operand(1), context);
  });
  for (const Value outer : branches) {
    for (const Value inner : branches) {
      std::optional<Value> sum = inner == outer ? std::nullopt : absorb(inner, outer);
      if (!sum) continue;
      std::erase_if(terms, [&](Value term) { return term == inner || term == outer; });
      // The biases come first, where they can merge.
      for (const bool constant : {true, false})
        for (const Value term : terms)
          if (context.is_constant(term) == constant) sum = make_binary(BinaryOp::Add, *sum, term);
      return sum;
    }
  }
  return std::nullopt;
}

// A convolution skips what lies outside its operand, so it needs no zeros there.
std::optional<Value> fold_pad_into_window(Value value, const RewriteContext&) {
  if (value.op() != Op::Convolution) return std::nullopt;
  const Value padded = value.operand(0);
  const auto* pad = padded.as<Pad>();
  if (pad == nullptr || uniform_number(padded.operand(1)) != 0) return std::nullopt;
  const Value x = padded.operand(0);
  if (x.dim(0) != padded.dim(0) || x.dim(1) != padded.dim(1)) return std::nullopt;
  Convolution convolution = *value.as<Convolution>();
  Shape& before = convolution.window.before;
  for (size_t axis = 0; axis < before.size(); ++axis)
    before[axis] = before[axis] + pad->before[axis + 2];
  return make(value, std::move(convolution), {x, value.operand(1)}, value.shape());
}

}  // namespace onnxc::rules
