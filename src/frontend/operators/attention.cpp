// Attention and the other layers of language models.
#include <fmt/core.h>

#include <limits>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/activations.h"
#include "frontend/operators/shared/attention.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/loop.h"

namespace onnxc::frontend {
namespace {

// ---- Softmax attention

std::optional<double> given_scale(const Node& node) {
  return node.has("scale") ? std::optional(node.number("scale")) : std::nullopt;
}

DType softmax_precision(const Node& node, Value scores) {
  const DType dtype = node.dtype("softmax_precision", scores.dtype());
  if (!kFloats.contains(dtype))
    Node::reject("softmax_precision", fmt::format("must be {}", kFloats.description()));
  return dtype;
}

Value weights_in(DType precision, Value scores) {
  return cast(attention_weights(widen(cast(scores, precision))), precision);
}

// Keys past the end of a short mask are hidden.
Value with_mask(const Node& node, Value scores, Value mask) {
  const bool is_bool = mask.dtype() == DType::Bool;
  if (!is_bool) mask = cast(mask, scores.dtype());
  if (mask.rank() > 0) {
    node.require(at_most(mask.dim(-1), scores.dim(3)), Kind::ShapeMismatch,
                 "the mask {} is longer than the {} keys", mask, scores.dim(3));
    const double hidden = is_bool ? 0 : -std::numeric_limits<double>::infinity();
    mask = with_length(mask, mask.rank() - 1, scores.dim(3), scalar_like(mask, hidden));
  }
  mask = fit_to(node, mask, scores.shape());
  if (is_bool) return masked(scores, mask);
  // A row that is wholly hidden gives zeros, also where a score is NaN or infinite.
  const Value hidden = scalar_like(mask, -std::numeric_limits<double>::infinity());
  return masked(scores + mask, compare(CompareOp::NotEqual, mask, hidden));
}

int64_t window_size(const Node& node, std::string_view name) {
  const int64_t size = node.integer(name, -1);
  if (size < -1) Node::reject(name, fmt::format("is {}, but must be -1 or more", size));
  return size;
}

// `past` keys come before the first query, unless the node is told how many keys each row has.
Value with_hidden_keys(const Node& node, Value scores, Dim past) {
  if (node.has_input(3)) scores = with_mask(node, scores, node.input(3, kNumbersAndBools));
  Value offset = dim_value(node.graph(), past);
  if (node.has_input(6)) {
    const Value lengths =
        per_row(cast(input_of_shape(node, 6, {scores.dim(0)}, kIndices), DType::I64));
    scores = masked(scores, key_positions(scores) < lengths);
    offset = lengths - dim_value(node.graph(), scores.dim(2));
  }
  const int64_t right = window_size(node, "right_window_size");
  return within_window(scores, query_positions(scores) + offset,
                       window_size(node, "left_window_size"), node.flag("is_causal") ? 0 : right);
}

Values attention(Node& node) {
  const Value given = node.input(0, kFloats);
  const bool packed = given.rank() == 3;
  const auto heads_of = [&](int index, std::string_view count) {
    const Value x = node.input_of_rank(index, packed ? 3 : 4, kFloats);
    return packed ? split_heads(node, x, node.positive(count)) : x;
  };
  const Value queries = heads_of(0, "q_num_heads");
  Value keys = heads_of(1, "kv_num_heads");
  Value values = heads_of(2, "kv_num_heads");
  const Dim fresh = keys.dim(2);
  if (node.has_input(4) || node.has_input(5)) {
    if (node.has_input(6))
      throw Error(Kind::InvalidGraph, "nonpad_kv_seqlen cannot go with past keys and values");
    keys = append_to_cache(node, node.input_of_rank(4, 4), keys);
    values = append_to_cache(node, node.input_of_rank(5, 4), values);
  }
  const Value products = attention_scores(node, queries, keys, given_scale(node));
  const Value capped = soft_capped(node, products);
  const Value scores = with_hidden_keys(node, capped, keys.dim(2) - fresh);
  const Value weights = cast(weights_in(softmax_precision(node, scores), scores), scores.dtype());
  const Value y = cast(weighted_values(node, weights, values), given.dtype());

  const Values stages = {products, capped, scores, weights};
  const int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown >= std::ssize(stages))
    Node::reject("qk_matmul_output_mode", "must be from 0 to 3");
  return {packed ? merge_heads(y) : y, keys, values, cast(stages[shown], given.dtype())};
}

Value modified(const Node& node, std::string_view body, Value x) {
  if (!node.has(body)) return x;
  const Values results = node.inline_body(body, {&x, 1});
  if (results.size() != 1 || !results[0].type().is_tensor() || results[0].dtype() != x.dtype())
    Node::reject(body, "must give one tensor of the type that it takes");
  if (!results[0].type().ranked) {
    node.defer(fmt::format("the rank that '{}' gives is unknown", body), Node::Ranks::Same);
    return x;
  }
  return broadcast_to(fit_to(node, results[0], x.shape()), x.shape());
}

Value flex_attention(Node& node) {
  const Value queries = node.input_of_rank(0, 4, kFloats);
  const Value values = node.input_of_rank(2, 4);
  node.expect_same_dtype(queries, values);
  const Value products =
      attention_scores(node, queries, node.input_of_rank(1, 4), given_scale(node));
  const DType precision = softmax_precision(node, products);
  const Value scores = modified(node, "score_mod", cast(products, precision));
  const Value weights = modified(node, "prob_mod", weights_in(precision, scores));
  return cast(weighted_values(node, widen(weights), values), queries.dtype());
}

Value rotary_embedding(Node& node) {
  const Value x = node.input(0, kFloats);
  const bool packed = x.rank() == 3;
  const Value heads =
      packed ? split_heads(node, x, node.positive("num_heads")) : node.input_of_rank(0, 4);
  Angles angles;
  if (node.has_input(3)) {
    const Value positions = node.input_of_rank(3, 2, kIndices);
    require_between(node, positions, 0, node.input_of_rank(1, 2).dim(0) - 1, "a position");
    angles = angles_at(node, 1, positions);
  } else {
    angles.cos = node.input_of_rank(1, 3, kFloats);
    angles.sin = input_of_shape(node, 2, angles.cos.shape(), kFloats);
  }
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  const Dim width = stated == 0 ? heads.dim(3) : stated;
  node.require(equal(angles.cos.dim(2) * 2, width), Kind::ShapeMismatch,
               "{} angles cannot rotate a width of {}", angles.cos.dim(2), width);
  const Value y = rotate(node, heads, angles, node.flag("interleaved"));
  return packed ? merge_heads(y) : y;
}

// ---- Linear attention

// Each is [length, batch, heads of the state, rows, columns], and broadcasts against the state.
struct LinearSteps {
  Value queries;  // A row for each query head that reads this head of the state.
  Value keys;     // A column.
  Value values;   // A row.
  Value decay;    // A column or a number. None without gating.
  Value rate;     // A number. None without the delta rule.
};

Value steps_of(const Node& node, int index, Dim heads) {
  const Value query = node.input_of_rank(0, 3, kFloats);
  const Dim hidden = node.input_of_rank(index, 3).dim(2);
  const Value tokens = parameter_of_shape(node, index, {query.dim(0), query.dim(1), hidden});
  return transpose(split_heads(node, tokens, heads), {2, 0, 1, 3});
}

Value repeat_heads(Value steps, Dim heads) {
  const Shape& s = steps.shape();
  const Value copies = broadcast_to(unsqueeze(steps, {3}), {s[0], s[1], s[2], heads / s[2], s[3]});
  return reshape(copies, {s[0], s[1], heads, s[3]});
}

LinearSteps linear_steps(const Node& node) {
  const int64_t query_heads = node.positive("q_num_heads");
  const int64_t key_heads = node.positive("kv_num_heads");
  const bool own_heads = node.integer("v_num_heads", 0) != 0;
  const int64_t heads = own_heads ? node.positive("v_num_heads") : key_heads;
  if (query_heads % key_heads != 0)
    Node::reject("q_num_heads", "must be a multiple of 'kv_num_heads'");
  if (own_heads && (query_heads != key_heads || heads % key_heads != 0))
    Node::reject("v_num_heads",
                 "must be a multiple of 'kv_num_heads', and that equal 'q_num_heads'");

  const Value keys = repeat_heads(steps_of(node, 1, key_heads), heads);
  const Dim length = keys.dim(0);
  const Dim batch = keys.dim(1);
  const Dim width = keys.dim(3);
  Value queries = steps_of(node, 0, query_heads);
  node.require(equal(queries.dim(3), width), Kind::ShapeMismatch,
               "the heads of queries and keys must have one width, but have {} and {}",
               queries.dim(3), width);
  if (own_heads) queries = repeat_heads(queries, heads);
  LinearSteps steps = {
      .queries = reshape(queries, {length, batch, heads, query_heads / key_heads, width}),
      .keys = unsqueeze(keys, {4}),
      .values = unsqueeze(steps_of(node, 2, heads), {3})};

  const std::string_view rule =
      node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  if (node.has_input(4) != rule.starts_with("gated") ||
      node.has_input(5) != rule.ends_with("delta"))
    Node::reject("update_rule",
                 "must be gated just if there is a decay, and delta just if there is a beta");
  if (node.has_input(4))
    steps.decay = unsqueeze(exp(fit_to(node, steps_of(node, 4, heads), keys.shape())), {4});
  if (node.has_input(5)) {
    const Value rates = squeeze(steps_of(node, 5, 1), {2});
    steps.rate = unsqueeze(fit_to(node, rates, {length, batch, heads}), {3, 4});
  }
  return steps;
}

Value next_state(const LinearSteps& steps, Value iteration, Value state) {
  const Value key = take(steps.keys, iteration, 0);
  Value update = take(steps.values, iteration, 0);
  if (steps.decay) state = state * take(steps.decay, iteration, 0);
  if (steps.rate) update = take(steps.rate, iteration, 0) * (update - reduce_sum(state * key, {2}));
  return state + (key * update);
}

Values linear_attention(Node& node) {
  const LinearSteps steps = linear_steps(node);
  const auto [length, batch, heads, group, width] = node.dims<5>(steps.queries);
  const Shape shape = {batch, heads, width, steps.values.dim(4)};
  const DType dtype = node.operand(0).dtype();
  const Value past = node.has_input(3) ? input_of_shape(node, 3, shape, kFloats)
                                       : full(scalar(node.graph(), dtype, 0), shape);

  LoopPlan plan = counted_loop(node, length, {cast(past, steps.keys.dtype())});
  plan.body = [&](Value iteration, const Values& carried) {
    const Value state = next_state(steps, iteration, carried[0]);
    Values results = {plan.condition, state, matmul(take(steps.queries, iteration, 0), state)};
    if (node.wants(2)) results.push_back(cast(state, past.dtype()));
    return results;
  };
  const Values looped = build_loop(node, plan);
  const std::optional<double> scale = nonzero_scale(node);
  const Value read = scale ? looped[1] * *scale : looped[1] / sqrt(dim_like(looped[1], width));
  const Axes batch_first = {1, 0, 2, 3, 4};
  return {
      reshape(transpose(cast(read, dtype), batch_first), {batch, length, heads * group * shape[3]}),
      cast(looped[0], past.dtype()), node.wants(2) ? transpose(looped[2], batch_first) : Value()};
}

// ---- Others

// Each channel of `x` with its own filter in `weights`, at the first `length` places.
Value depthwise_filter(Value x, Value weights, int64_t dilation, Dim length) {
  Graph& graph = x.graph();
  const Dim channels = graph.resolve(weights.dim(0));
  const Dim taps = weights.dim(2);
  if (channels.is_constant() && channels != 0) {
    const Window window = {.sizes = {taps}, .strides = {1}, .dilations = {dilation}, .before = {0}};
    return convolution(x, weights, window, channels.constant(), {length});
  }
  // A convolution has to know its number of groups.
  const Value places =
      iota(graph, {length, 1}, 0) + (iota(graph, taps) * dim_value(graph, dilation));
  return squeeze(reduce_sum(take(x, places, 2) * weights, {3}), {3});
}

Values causal_convolution(Node& node) {
  const Value x = node.input_of_rank(0, 3, kFloats);
  const auto [batch, channels, length] = node.dims<3>(x);
  const Dim taps = node.input_of_rank(1, 3).dim(2);
  const Value weights = parameter_of_shape(node, 1, {channels, 1, taps});
  const int64_t dilation = node.positive("dilation", 1);
  const Dim history = max(taps - 1, 0) * dilation;
  node.require(at_least(taps, 1) && at_most(history, kMaxExtent), Kind::ShapeMismatch,
               "there can be no filter of {} taps that are {} apart", taps, dilation);
  const Shape state = {batch, channels, history};
  const Value past =
      node.has_input(3) ? input_of_shape(node, 3, state, kFloats) : full(scalar_like(x, 0), state);
  const Value samples = concat(Values{past, x}, 2);
  Value y = depthwise_filter(widen(samples), weights, dilation, length);
  if (node.has_input(2)) y = y + along_axis(parameter_of_shape(node, 2, {channels}), 1, 3);
  if (node.choice("activation", {"none", "silu", "swish"}) != "none") y = swish(y, 1);
  return {cast(y, x.dtype()), slice(samples, 2, length, history)};
}

// As a sum of products, into which the choice of matrices fuses. A matmul would need copies.
Value grouped_product(Node& node) {
  const Value x = node.input_of_rank(0, 2, kFloats);
  const Value weights = node.input_of_rank(1, 3);
  node.expect_same_dtype(x, weights);
  const Value groups =
      input_of_shape(node, 2, {x.dim(0), node.input_of_rank(2, 2).dim(1)}, kIndices);
  require_between(node, groups, 0, weights.dim(0) - 1, "a group");
  const int depth = node.flag("transB") ? 3 : 2;  // Among the axes of `chosen`.
  const Value chosen = widen(take(weights, groups, 0));
  node.require(equal(chosen.dim(depth), x.dim(1)), Kind::ShapeMismatch,
               "cannot multiply the rows of {} by the matrices of {}", x, weights);
  const Value rows = unsqueeze(widen(x), {1, depth == 2 ? 3 : 2});
  Value y = squeeze(reduce_sum(chosen * rows, {depth}), {depth});
  if (node.has_input(3))
    y = y + take(parameter_of_shape(node, 3, {weights.dim(0), y.dim(2)}), groups, 0);
  return cast(y, x.dtype());
}

}  // namespace

constexpr Family kAttentionOperators = {
    {"Attention", 23, 3, 7, attention},
    {"CausalConvWithState", 27, 2, 4, causal_convolution},
    {"FlexAttention", 1, 3, 3, flex_attention, "ai.onnx.preview"},
    {"GroupedMatMul", 29, 3, 4, grouped_product},
    {"LinearAttention", 27, 3, 6, linear_attention},
    {"RotaryEmbedding", 23, 3, 4, rotary_embedding},
};

}  // namespace onnxc::frontend
