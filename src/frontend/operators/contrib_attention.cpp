// The attention operators of ONNX Runtime's own domain.
#include <algorithm>
#include <cmath>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/attention.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/quantized.h"

namespace onnxc::frontend {
namespace {

// ---- Attention and MultiHeadAttention

// The keys and values so far, and how many of them come before the new ones.
struct History {
  Value keys;
  Value values;
  Dim past;
  Dim total;  // A cache of fixed size is longer.
};

History grown_history(const Node& node, const Heads& fresh, Value past_keys, Value past_values) {
  const Dim past = past_keys.dim(2);
  return {append_to_cache(node, past_keys, fresh.keys),
          append_to_cache(node, past_values, fresh.values), past, past + fresh.keys.dim(2)};
}

History fixed_history(const Node& node, const Heads& fresh, Value past_keys, Value past_values,
                      Dim past) {
  Graph& graph = node.graph();
  const Dim capacity = past_keys.dim(2);
  const Dim total = past + fresh.keys.dim(2);
  node.require(at_least(past, 0) && at_most(total, min(capacity, past_values.dim(2))),
               Kind::InvalidValue, "a cache of {} tokens cannot hold {} and {} more", capacity,
               past, fresh.keys.dim(2));
  const CacheStep step = {dim_value(graph, 0), dim_value(graph, past), dim_value(graph, total)};
  return {read_cache(node, past_keys, fresh.keys, step, step.oldest, capacity),
          read_cache(node, past_values, fresh.values, step, step.oldest, capacity), past, total};
}

// A vector holds where the keys of each row end. One of twice the batch then has where they start.
Value between_bounds(const Node& node, Value scores, Value bounds) {
  const Dim batch = scores.dim(0);
  const Dim count = bounds.dim(0);
  const Condition has_starts = equal(count, batch * 2);
  node.require(equal(count, batch) || has_starts || equal(count, (batch * 3) + 2),
               Kind::ShapeMismatch, "the mask {} does not fit a batch of {}", bounds, batch);
  const auto part = [&](Dim first) {
    return per_row(cast(slice(bounds, 0, first, batch), DType::I64));
  };
  const Value starts =
      part(choose(has_starts, batch, 0)) * dim_value(node.graph(), choose(has_starts, 1, 0));
  return (key_positions(scores) >= starts) & (key_positions(scores) < part(0));
}

Value unpadded_keys(const Node& node, Value scores, Value mask, Dim past) {
  if (mask.rank() == 1) return between_bounds(node, scores, mask);
  if (mask.rank() == 2) mask = unsqueeze(mask, {1});
  if (mask.rank() == 3) return fit_to(node, unsqueeze(mask, {1}), scores.shape()) > 0;
  node.expect_rank(mask, 4);  // It is made for the longest sequence.
  node.require(at_least(mask.dim(2), past + scores.dim(2)) && at_least(mask.dim(3), scores.dim(3)),
               Kind::ShapeMismatch, "the mask {} is too small for {} keys", mask, scores.dim(3));
  return fit_to(node, slice(slice(mask, 2, past, scores.dim(2)), 3, 0, scores.dim(3)),
                scores.shape()) > 0;
}

struct Attended {
  Value output;
  Value scores;
};

Value optional_input(const Node& node, int index, int rank, TypeSet types = kAnyType) {
  return node.has_input(index) ? node.input_of_rank(index, rank, types) : Value();
}

// What changes the scores.
struct Masking {
  int mask_index;
  Value bias;  // May be absent.
};

Attended attend(const Node& node, Value queries, const History& history, const Masking& masking) {
  const auto [mask_index, bias] = masking;
  const auto in_use = [&](Value cache) { return slice(cache, 2, 0, history.total); };
  node.require(equal(history.keys.dim(2), history.values.dim(2)), Kind::ShapeMismatch,
               "there are {} keys, but {} values", history.keys.dim(2), history.values.dim(2));
  Value scores = attention_scores(node, queries, in_use(history.keys), nonzero_scale(node));
  if (node.has_input(mask_index)) {
    // Padding is only made unlikely, so a row with nothing else still attends to it.
    const Value kept = unpadded_keys(node, scores, node.input(mask_index, kIndices), history.past);
    scores = select(kept, scores, scores + node.number("mask_filter_value", -10000));
  }
  if (bias) scores = scores + fit_to(node, cast(bias, scores.dtype()), scores.shape());
  if (node.flag("unidirectional")) {
    // A lone query sees every key.
    const Dim offset = choose(equal(scores.dim(2), 1), history.total, history.past);
    scores =
        within_window(scores, query_positions(scores) + dim_value(node.graph(), offset), -1, 0);
  }
  const Value output = weighted_values(node, attention_weights(scores), in_use(history.values));
  const DType dtype = queries.dtype();
  return {merge_heads(cast(output, dtype)), cast(scores, dtype)};
}

Shape projected_widths(const Node& node, Dim total) {
  if (!node.has("qkv_hidden_sizes")) return Shape(3, total / 3);
  const Integers& sizes = node.integers("qkv_hidden_sizes");
  if (sizes.size() != 3 || std::min({sizes[0], sizes[1], sizes[2]}) < 1)
    Node::reject("qkv_hidden_sizes", "must hold three positive sizes");
  return to_shape(sizes);
}

// GPT-NeoX's: the frequencies fall from 1 towards 1 / 10000.
void rotate_by_position(const Node& node, Heads& heads, Dim past) {
  Graph& graph = node.graph();
  const bool partial = node.integer("rotary_embedding_dim", 0) != 0;
  const Dim pairs = (partial ? Dim(node.positive("rotary_embedding_dim")) : heads.keys.dim(3)) / 2;
  const Value pair = cast(iota(graph, pairs), DType::F32);
  const Value frequencies = exp(pair / dim_like(pair, pairs) * -std::log(10000.0));
  const Value positions = positions_from(dim_value(graph, past), heads.keys.dim(2));
  const Value turns = unsqueeze(cast(positions, DType::F32), {2}) * frequencies;
  const Angles angles = {unary(UnaryOp::Cos, turns), unary(UnaryOp::Sin, turns)};
  heads.queries = rotate(node, heads.queries, angles, /*interleaved=*/false);
  heads.keys = rotate(node, heads.keys, angles, /*interleaved=*/false);
}

// Queries, keys and values lie side by side in `projected`. A `past` of fixed size holds `filled`
// tokens.
Values self_attention(const Node& node, Value projected, const Masking& masking, Value past,
                      std::optional<Dim> filled) {
  const Dim count = node.positive("num_heads");
  Heads heads = unpack(node, projected, projected_widths(node, projected.dim(2)), count, count);
  const Dim seen = filled.value_or(past ? past.dim(3) : 0);
  if (node.flag("do_rotary")) rotate_by_position(node, heads, seen);
  History history = {heads.keys, heads.values, 0, projected.dim(1)};
  if (past) {
    node.require(equal(past.dim(0), 2), Kind::ShapeMismatch,
                 "the past {} must hold keys and values", past);
    const Value keys = squeeze(slice(past, 0, 0, 1), {0});
    const Value values = squeeze(slice(past, 0, 1, 1), {0});
    history = filled ? fixed_history(node, heads, keys, values, seen)
                     : grown_history(node, heads, keys, values);
  }
  const Value output = attend(node, heads.queries, history, masking).output;
  if (!node.wants(1)) return {output};
  return {output, concat(Values{unsqueeze(history.keys, {0}), unsqueeze(history.values, {0})}, 0)};
}

Values projecting_attention(Node& node) {
  const Value x = node.input_of_rank(0, 3, kFloats);
  const Dim total = node.input_of_rank(1, 2).dim(1);
  Value projected = matmul(widen(x), parameter_of_shape(node, 1, {x.dim(2), total}));
  if (node.has_input(2)) projected = projected + parameter_of_shape(node, 2, {total});
  const Value past = optional_input(node, 4, 5);
  std::optional<Dim> filled;
  if (past && node.flag("past_present_share_buffer"))
    filled = node.dim_of(node.scalar_input(6, kIndices));
  const Masking masking = {3, optional_input(node, 5, 4, kFloats)};
  return self_attention(node, cast(projected, x.dtype()), masking, past, filled);
}

Values quantized_attention(Node& node) {
  const Quantized x = {node.input_of_rank(0, 3, kBytes)};
  const Quantized weights = right_matrix(node.input_of_rank(1, 2, kBytes));
  const Value left = zero_point_adjusted(node, x, 6);
  const Value sums = matmul(left, zero_point_adjusted(node, weights, 7));
  const Value left_scale = scale_of(node, x, 3);
  const Value scale = left_scale * scale_of(node, weights, 4);
  const Value bias = input_of_shape(node, 2, {sums.dim(2)}, kFloats);
  const Value products = cast(sums, DType::F32) * scale;
  const Value projected = cast(products + cast(bias, DType::F32), bias.dtype());
  return self_attention(node, projected, {5, Value()}, optional_input(node, 8, 5), std::nullopt);
}

// Part `which` of [batch, length, heads, parts, width], as heads.
Value packed_part(const Node& node, Value packed, int which, int parts) {
  node.require(equal(packed.dim(2), node.positive("num_heads")) && equal(packed.dim(3), parts),
               Kind::ShapeMismatch, "{} must pack {} parts for each of {} heads", packed, parts,
               node.positive("num_heads"));
  return transpose(squeeze(slice(packed, 3, which, 1), {3}), {0, 2, 1, 3});
}

Heads given_heads(const Node& node) {
  const Value query = node.input(0, kFloats);
  if (query.rank() == 5)
    return {packed_part(node, query, 0, 3), packed_part(node, query, 1, 3),
            packed_part(node, query, 2, 3)};
  const Dim count = node.positive("num_heads");
  const Value queries = split_heads(node, query, count);
  const Value key = node.input_like(1, query);
  if (key.rank() == 5) return {queries, packed_part(node, key, 0, 2), packed_part(node, key, 1, 2)};
  const Value value = node.input_like(2, query);
  if (key.rank() == 4) return {queries, key, node.input_of_rank(2, 4)};
  return {queries, split_heads(node, key, count), split_heads(node, value, count)};
}

void add_projection_bias(const Node& node, Heads& heads) {
  const auto width = [](Value x) { return x.dim(1) * x.dim(3); };
  const Value bias =
      parameter_of_shape(node, 3, {width(heads.queries) + width(heads.keys) + width(heads.values)});
  // Keys and values that come as heads are from an earlier run, which has added theirs.
  const bool cached = node.has_input(1) && node.input(1).rank() == 4;
  Dim start = 0;
  for (Value* x : {&heads.queries, &heads.keys, &heads.values}) {
    const Value own = reshape(slice(bias, 0, start, width(*x)), {x->dim(1), 1, x->dim(3)});
    start = start + width(*x);
    *x = cast(widen(*x) + own, x->dtype());
    if (cached) return;
  }
}

// In a beam search, input 9 says from which beam each past token came.
Value follow_beams(const Node& node, Value cache, Dim past) {
  Graph& graph = node.graph();
  const Value origins = node.input_of_rank(9, 3, kIndices);
  const auto [searches, beams, length] = node.dims<3>(origins);
  node.require(equal(searches * beams, cache.dim(0)) && equal(length, cache.dim(2)),
               Kind::ShapeMismatch, "the beams {} do not fit the cache {}", origins, cache);
  const Value beam = select(iota(graph, length) < dim_value(graph, past), cast(origins, DType::I64),
                            iota(graph, origins.shape(), 1));
  const Value row = reshape(beam + (iota(graph, origins.shape(), 0) * dim_value(graph, beams)),
                            {cache.dim(0), 1, length, 1});
  return gather(cache, {kIndexed, 1, 2, 3}, {&row, 1}, cache.shape());
}

Values multi_head_attention(Node& node) {
  Heads heads = given_heads(node);
  if (node.has_input(3)) add_projection_bias(node, heads);
  History history = {heads.keys, heads.values, 0, heads.keys.dim(2)};
  if (node.has_input(6) || node.has_input(7)) {
    const Value keys = node.input_of_rank(6, 4);
    const Value values = node.input_of_rank(7, 4);
    history = node.has_input(8) ? fixed_history(node, heads, keys, values,
                                                node.dim_of(node.scalar_input(8, kIndices)))
                                : grown_history(node, heads, keys, values);
  }
  History seen = history;
  if (node.has_input(8) && node.has_input(9)) {
    seen.keys = follow_beams(node, history.keys, history.past);
    seen.values = follow_beams(node, history.values, history.past);
  }
  const auto [output, scores] =
      attend(node, heads.queries, seen, {4, optional_input(node, 5, 4, kFloats)});
  return {output, history.keys, history.values, scores};
}

// ---- RotaryEmbedding

Value rotary_embedding(Node& node) {
  const Value x = node.input(0, kFloats);
  const Dim rotated = node.input_of_rank(2, 2).dim(1) * 2;
  const int64_t stated = node.integer("rotary_embedding_dim", 0);
  node.require(equal(stated == 0 ? rotated : stated, rotated), Kind::ShapeMismatch,
               "{} angles cannot rotate a width of {}", rotated / 2, stated);
  const bool packed = x.rank() == 3;
  const Value heads =
      !packed ? node.input_of_rank(0, 4)
              : split_heads(node, x, stated == 0 ? x.dim(2) / rotated : node.positive("num_heads"));
  const Value given = cast(node.input(1, kIndices), DType::I64);
  const Value positions =
      given.rank() == 2 ? given : positions_from(node.as_scalar(given), heads.dim(2));
  require_between(node, positions, 0, node.input_of_rank(2, 2).dim(0) - 1, "a position");
  const Value y = rotate(node, heads, angles_at(node, 2, positions), node.flag("interleaved"));
  return packed ? merge_heads(y) : y;
}

}  // namespace

constexpr Family kContribAttentionOperators = {
    {"Attention", 1, 2, 7, projecting_attention, kContribDomain},
    {"MultiHeadAttention", 1, 1, 10, multi_head_attention, kContribDomain},
    {"QAttention", 1, 5, 9, quantized_attention, kContribDomain},
    {"RotaryEmbedding", 1, 4, 4, rotary_embedding, kContribDomain},
};

}  // namespace onnxc::frontend
