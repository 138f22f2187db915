#include "frontend/operators/shared/attention.h"

#include <algorithm>
#include <limits>

#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {
namespace {

// Query heads that share a key head become the rows of one matrix, so that no key is repeated.
Value grouped_matmul(const Node& node, Value left, Value right) {
  const auto [batch, heads, rows, depth] = node.dims<4>(left);
  node.require(equal(right.dim(0), batch), Kind::ShapeMismatch,
               "the queries have a batch of {}, but the keys or values one of {}", batch,
               right.dim(0));
  const Dim shared = right.dim(1);
  if (node.graph().resolve(shared) == node.graph().resolve(heads)) return matmul(left, right);
  node.require(at_least(shared, 1) && divides(shared, heads), Kind::ShapeMismatch,
               "{} query heads cannot share {} heads of keys and values", heads, shared);
  const Value grouped = reshape(left, {batch, shared, heads / shared * rows, depth});
  return reshape(matmul(grouped, right), {batch, heads, rows, right.dim(3)});
}

}  // namespace

Value split_heads(const Node& node, Value tokens, Dim heads) {
  const auto [batch, length, hidden] = node.dims<3>(tokens);
  node.require(at_least(heads, 1) && divides(heads, hidden), Kind::ShapeMismatch,
               "cannot cut {} into {} heads", tokens, heads);
  return transpose(reshape(tokens, {batch, length, heads, hidden / heads}), {0, 2, 1, 3});
}

Value merge_heads(Value heads) {
  return reshape(transpose(heads, {0, 2, 1, 3}),
                 {heads.dim(0), heads.dim(2), heads.dim(1) * heads.dim(3)});
}

Heads unpack(const Node& node, Value tokens, const Shape& widths, Dim heads, Dim shared_heads) {
  node.require(equal(widths[0] + widths[1] + widths[2], tokens.dim(2)), Kind::ShapeMismatch,
               "cannot cut {} into queries, keys and values of {}", tokens, widths);
  return {split_heads(node, slice(tokens, 2, 0, widths[0]), heads),
          split_heads(node, slice(tokens, 2, widths[0], widths[1]), shared_heads),
          split_heads(node, slice(tokens, 2, widths[0] + widths[1], widths[2]), shared_heads)};
}

Value append_to_cache(const Node& node, Value past, Value fresh) {
  node.expect_same_dtype(past, fresh);
  for (const int axis : {0, 1, 3}) {
    node.require(equal(past.dim(axis), fresh.dim(axis)), Kind::ShapeMismatch,
                 "the cache {} cannot take the heads {}", past, fresh);
  }
  return concat(Values{past, fresh}, 2);
}

Value read_cache(const Node& node, Value past, Value fresh, const CacheStep& step, Value first,
                 Dim count) {
  Graph& graph = node.graph();
  const Shape shape = {fresh.dim(0), fresh.dim(1), count, fresh.dim(3)};
  const Value zeros = full(scalar_like(fresh, 0), {shape[0], shape[1], 1, shape[3]});
  const Value rows = concat(Values{append_to_cache(node, past, fresh), zeros}, 2);
  const Value position = first + iota(graph, shape, 2);
  const Value new_row =
      select(position < step.end, position - step.start + dim_value(graph, past.dim(2)),
             dim_value(graph, rows.dim(2) - 1));
  const Value row = select(position < step.start, position - step.oldest, new_row);
  return gather(rows, {0, 1, kIndexed, 3}, {&row, 1}, shape);
}

Value attention_scores(const Node& node, Value queries, Value keys, std::optional<double> scale) {
  node.expect_same_dtype(queries, keys);
  const Dim width = queries.dim(3);
  node.require(equal(keys.dim(3), width), Kind::ShapeMismatch,
               "the heads of queries and keys must have one width, but have {} and {}", width,
               keys.dim(3));
  const Value products = grouped_matmul(node, widen(queries), transpose(widen(keys), {0, 1, 3, 2}));
  return scale ? products * *scale : products * (1 / sqrt(dim_like(products, width)));
}

std::optional<double> nonzero_scale(const Node& node) {
  const double scale = node.number("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

Value soft_capped(const Node& node, Value scores) {
  const double cap = node.number("softcap", 0);
  return cap > 0 ? tanh(scores / cap) * cap : scores;
}

Value query_positions(Value scores) { return iota(scores.graph(), scores.shape(), 2); }
Value key_positions(Value scores) { return iota(scores.graph(), scores.shape(), 3); }
Value per_row(Value vector) { return along_axis(vector, 0, 4); }

Value masked(Value scores, Value visible) {
  return select(visible, scores, scalar_like(scores, -std::numeric_limits<double>::infinity()));
}

Value within_window(Value scores, Value positions, int64_t left, int64_t right) {
  const auto reach = [&](int64_t size) {
    return dim_value(scores.graph(), std::min(size, kMaxExtent));
  };
  if (left >= 0) scores = masked(scores, key_positions(scores) >= positions - reach(left));
  if (right >= 0) scores = masked(scores, key_positions(scores) <= positions + reach(right));
  return scores;
}

Value attention_weights(Value scores, Value sink) {
  const double lowest = scores.dtype() == DType::F64 ? std::numeric_limits<double>::lowest()
                                                     : std::numeric_limits<float>::lowest();
  Value top = maximum(reduce_max(scores, {3}), lowest);
  if (sink) top = maximum(top, sink);
  const Value e = exp(scores - top);
  Value total = reduce_sum(e, {3});
  if (sink) total = total + exp(sink - top);
  // The top score alone adds 1, so only a row of nothing but minus infinity has less.
  return e * (1 / maximum(total, 0.5));
}

Value weighted_values(const Node& node, Value weights, Value values) {
  node.require(equal(values.dim(2), weights.dim(3)), Kind::ShapeMismatch,
               "there are {} keys, but {} values", weights.dim(3), values.dim(2));
  return grouped_matmul(node, weights, cast(values, weights.dtype()));
}

Value positions_from(Value first, Dim length) {
  return reshape(first, {product(first.shape()), 1}) + iota(first.graph(), length);
}

Angles angles_at(const Node& node, int index, Value positions) {
  const Value cos = node.input_of_rank(index, 2, kFloats);
  const Value sin = input_of_shape(node, index + 1, cos.shape(), kFloats);
  return {take(cos, positions, 0), take(sin, positions, 0)};
}

Value rotate(const Node& node, Value heads, const Angles& angles, bool interleaved) {
  const auto [batch, count, length, width] = node.dims<4>(heads);
  const Dim pairs = angles.cos.dim(2);
  node.require(at_most(pairs * 2, width), Kind::ShapeMismatch,
               "cannot rotate {} pairs in heads of width {}", pairs, width);
  const Value x = widen(transpose(heads, {0, 2, 1, 3}));  // As tokens mostly lie in memory.
  const auto aligned = [&](Value table) {
    return unsqueeze(fit_to(node, cast(table, x.dtype()), {batch, length, pairs}), {2});
  };
  const Value cos = aligned(angles.cos);
  const Value sin = aligned(angles.sin);
  const Value real = slice(x, 3, 0, pairs, interleaved ? 2 : 1);
  const Value imaginary = interleaved ? slice(x, 3, 1, pairs, 2) : slice(x, 3, pairs, pairs);
  Values parts = {(real * cos) - (imaginary * sin), (real * sin) + (imaginary * cos)};
  if (interleaved) {
    const Value zipped = concat(Values{unsqueeze(parts[0], {4}), unsqueeze(parts[1], {4})}, 4);
    parts = {reshape(zipped, {batch, length, count, pairs * 2})};
  }
  parts.push_back(slice(x, 3, pairs * 2, width - (pairs * 2)));
  return transpose(cast(concat(parts, 3), heads.dtype()), {0, 2, 1, 3});
}

}  // namespace onnxc::frontend
