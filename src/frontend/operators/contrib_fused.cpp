// What ONNX Runtime's optimiser makes of several standard operators. They are taken apart again
// here, and fuse by structure like any others.
#include <algorithm>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/activations.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/normalization.h"

namespace onnxc::frontend {
namespace {

constexpr std::string_view kDomain = "com.microsoft";

// ---- Contractions

// The node, read as the standard operator whose inputs and attributes it extends.
Value as_standard(Node& node, std::string_view name) {
  return std::get<Value (*)(Node&)>(find_operator("", name)->define)(node);
}

const NamedActivation& named_activation(const Node& node) {
  return find_activation(node.text("activation"), "activation");
}

Value fused_convolution(Node& node) {
  const Value convolved = as_standard(node, "Conv");
  Value y = widen(convolved);
  if (node.has_input(3)) y = y + parameter_of_shape(node, 3, y.shape());
  if (!node.has("activation")) return cast(y, convolved.dtype());
  const NamedActivation& activation = named_activation(node);
  NamedActivation::Parameters parameters = activation.defaults;
  if (node.has("activation_params")) {
    const std::vector<float>& given = node.numbers("activation_params");
    std::copy_n(given.begin(), std::min(given.size(), parameters.size()), parameters.begin());
  }
  return cast(activation.apply(y, parameters), convolved.dtype());
}

Value fused_gemm(Node& node) {
  node.input_of_rank(0, 2, kFloats);
  const Value y = as_standard(node, "Gemm");
  if (!node.has("activation")) return y;
  const NamedActivation& activation = named_activation(node);
  const auto [first, second] = activation.defaults;
  const NamedActivation::Parameters parameters = {
      node.number("activation_alpha", first),
      node.number("activation_beta", node.number("activation_gamma", second))};
  return cast(activation.apply(widen(y), parameters), y.dtype());
}

Value fused_matmul(Node& node) {
  const Value a = node.input(0, kFloats);
  const auto arranged = [&](Value x, std::string_view swap, std::string_view batch_inside) {
    if (x.rank() < 2) return widen(x);
    Axes order = axis_range(0, x.rank());
    if (node.flag(batch_inside)) std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
    if (node.flag(swap)) std::iter_swap(order.end() - 2, order.end() - 1);
    return transpose(widen(x), order);
  };
  const Value y = matmul(arranged(a, "transA", "transBatchA"),
                         arranged(node.input_like(1, a), "transB", "transBatchB"));
  return cast(y * node.number("alpha", 1), a.dtype());
}

// ---- Gelu

// `x`, widened, with the bias in input `index` if there is one.
Value biased(const Node& node, Value x, int index) {
  if (!node.has_input(index)) return widen(x);
  node.expect_rank_at_least(x, 1);
  return widen(x) + parameter_of_shape(node, index, {x.dim(-1)});
}

template <Value (*Formula)(Value)>
Value biased_gelu(Node& node) {
  const Value x = node.input(0, kFloats);
  return cast(Formula(biased(node, x, 1)), x.dtype());
}

Value quick_gelu(Node& node) {
  const Value x = node.input(0, kFloats);
  return cast(swish(widen(x), node.number("alpha", 1.702F)), x.dtype());
}

Value split_gelu(Node& node) {
  const Value x = node.input_of_rank(0, 3, kFloats);
  node.require(divides(2, x.dim(2)), Kind::ShapeMismatch, "cannot cut the rows of {} in half", x);
  const Value bias = parameter_of_shape(node, 1, {x.dim(2)});
  const Dim width = x.dim(2) / 2;
  const auto half = [&](Dim start) {
    return widen(slice(x, 2, start, width)) + slice(bias, 0, start, width);
  };
  return cast(half(0) * exact_gelu(half(width)), x.dtype());
}

// ---- Normalizations

constexpr float kBertEpsilon = 1e-12F;

// Along the last axis of `x`, which is wide. The parameters may have another type than input 0.
struct RowNorm {
  Value y;
  Value mean;
  Value inverse_deviation;
};

Value row_parameter(const Node& node, int index, Value x) {
  return cast(input_of_shape(node, index, {x.dim(-1)}, kFloats), x.dtype());
}

// The scale is input `index`, and the shift, if there is one, the next.
RowNorm centred_norm(const Node& node, Value x, int index) {
  const auto [mean, centred, variance] = moments_of(x, {x.rank() - 1});
  const Value inverse_deviation = 1 / sqrt(variance + node.number("epsilon", kBertEpsilon));
  Value y = centred * inverse_deviation * row_parameter(node, index, x);
  if (node.has_input(index + 1)) y = y + row_parameter(node, index + 1, x);
  return {y, mean, inverse_deviation};
}

RowNorm simplified_norm(const Node& node, Value x, int index) {
  const Value factor =
      inverse_root_mean_square(x, {x.rank() - 1}, node.number("epsilon", kBertEpsilon));
  return {x * factor * row_parameter(node, index, x), full(scalar_like(x, 0), factor.shape()),
          factor};
}

template <RowNorm (*Norm)(const Node&, Value, int), int BiasIndex>
Values skip_normalization(Node& node) {
  const Value x = node.input(0, kFloats);
  node.expect_rank_at_least(x, 1);
  // The bias comes first, so that it can join the matmul that mostly gives `x`.
  const Value sum =
      biased(node, x, BiasIndex) + fit_to(node, widen(node.input_like(1, x)), x.shape());
  const RowNorm norm = Norm(node, sum, 2);
  return {cast(norm.y, x.dtype()), cast(norm.mean, DType::F32),
          cast(norm.inverse_deviation, DType::F32), cast(sum, x.dtype())};
}

Values embedding_normalization(Node& node) {
  Graph& graph = node.graph();
  const Value words = node.input_of_rank(0, 2, kIndices);
  const Value vocabulary = node.input_of_rank(2, 2, kFloats);
  const auto embedded = [&](int index, Value ids) {
    const Shape shape = {node.input_of_rank(index, 2).dim(0), vocabulary.dim(1)};
    require_between(node, ids, 0, shape[0] - 1, "an id");
    const Value rows = take(input_of_shape(node, index, shape, kFloats), ids, 0);
    node.expect_same_dtype(vocabulary, rows);
    return widen(rows);
  };
  const Value positions = node.has_input(8)
                              ? fit_to(node, node.input_of_rank(8, 2, kIndices), words.shape())
                              : iota(graph, words.shape(), 1);
  Value sum = embedded(2, words) + embedded(3, positions);
  if (node.has_input(1)) sum = sum + embedded(4, input_of_shape(node, 1, words.shape(), kIndices));

  Value lengths = full(scalar(graph, DType::I32, 0), {words.dim(0)});
  if (node.has_input(7)) {
    const Value mask = input_of_shape(node, 7, words.shape(), kIndices);
    lengths = squeeze(reduce_sum(cast(is_equal(mask, scalar_like(mask, 1)), DType::I32), {1}), {1});
  }
  return {cast(centred_norm(node, sum, 5).y, vocabulary.dtype()), lengths,
          cast(sum, vocabulary.dtype())};
}

}  // namespace

constexpr Family kContribFusedOperators = {
    {"BiasGelu", 1, 2, 2, biased_gelu<exact_gelu>, kDomain},
    {"BiasSplitGelu", 1, 2, 2, split_gelu, kDomain},
    {"EmbedLayerNormalization", 1, 7, 9, embedding_normalization, kDomain},
    {"FastGelu", 1, 1, 2, biased_gelu<tanh_gelu>, kDomain},
    {"FusedConv", 1, 2, 4, fused_convolution, kDomain},
    {"FusedGemm", 1, 2, 3, fused_gemm, kDomain},
    {"FusedMatMul", 1, 2, 2, fused_matmul, kDomain},
    {"Gelu", 1, 1, 1, biased_gelu<exact_gelu>, kDomain},
    {"QuickGelu", 1, 1, 1, quick_gelu, kDomain},
    {"SkipLayerNormalization", 1, 3, 5, skip_normalization<centred_norm, 4>, kDomain},
    {"SkipSimplifiedLayerNormalization", 1, 3, 4, skip_normalization<simplified_norm, 3>, kDomain},
};

}  // namespace onnxc::frontend
