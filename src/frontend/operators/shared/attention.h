// The steps that all attention operators are made of.
//
// Heads are [batch, heads, length, width], and scores are [batch, heads, queries, keys]. There may
// be fewer heads of keys and values than of queries: adjacent query heads then share one.
#pragma once

#include <optional>

#include "frontend/importer/node.h"

namespace onnxc::frontend {

Value split_heads(const Node& node, Value tokens,
                  Dim heads);  // From [batch, length, heads * width].
Value merge_heads(Value heads);

struct Heads {
  Value queries;
  Value keys;
  Value values;
};

// From tokens in which the three lie side by side. No width may be negative.
Heads unpack(const Node& node, Value tokens, const Shape& widths, Dim heads, Dim shared_heads);

// ---- Caches

// `past` and then `fresh`, which must agree in all but their length.
Value append_to_cache(const Node& node, Value past, Value fresh);

// Where the tokens of a step go in a cache with room to spare. Each is an i64 scalar, or [batch, 1,
// 1, 1].
struct CacheStep {
  Value oldest;  // The position of the token in the first row of the past.
  Value start;   // That of the first new token.
  Value end;
};

// The `count` tokens from position `first` on, out of the past and the new ones. Zeros follow the
// end: what a caller left there might not be finite, and so would not vanish under a weight of 0.
Value read_cache(const Node& node, Value past, Value fresh, const CacheStep& step, Value first,
                 Dim count);

// ---- Scores. They have at least 32 bits.

// The scale is 1 / sqrt(width) unless it is given.
Value attention_scores(const Node& node, Value queries, Value keys, std::optional<double> scale);
std::optional<double> nonzero_scale(const Node& node);  // Attribute "scale", where 0 is no value.
Value soft_capped(const Node& node, Value scores);      // By attribute "softcap", if it has one.

// i64 positions that broadcast against the scores.
Value query_positions(Value scores);
Value key_positions(Value scores);
Value per_row(Value vector);  // One number for each row of the batch, or one for all.

Value masked(Value scores, Value visible);  // Minus infinity for the others.
// Hides keys that are more than `left` before or `right` after a query. Negative means no limit.
Value within_window(Value scores, Value positions, int64_t left, int64_t right);

// ---- Weights

// Softmax over the keys. A query that sees none gets zeros. `sink` is the score of one more key,
// which has no value.
Value attention_weights(Value scores, Value sink = {});
Value weighted_values(const Node& node, Value weights, Value values);  // Of the type of `weights`.

// ---- Rotary embedding

// Each is [batch or 1, length, pairs].
struct Angles {
  Value cos;
  Value sin;
};

// [rows, length]: counts on from each element of `first`.
Value positions_from(Value first, Dim length);
// The rows at `positions` of the tables in input `index` and the next.
Angles angles_at(const Node& node, int index, Value positions);
// Rotates the first pairs of each head: neighbours if interleaved, and otherwise two halves.
Value rotate(const Node& node, Value heads, const Angles& angles, bool interleaved);

}  // namespace onnxc::frontend
