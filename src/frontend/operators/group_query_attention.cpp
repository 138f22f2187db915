// ONNX Runtime's GroupQueryAttention: causal attention over a cache in which each row of the batch
// has its own length. The cache may grow with each run, have a fixed size, or hold only a window.
#include <limits>
#include <string_view>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/attention.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/loop.h"
#include "frontend/operators/shared/normalization.h"
#include "frontend/operators/shared/quantized.h"
#include "ir/walk.h"

namespace onnxc::frontend {
namespace {

constexpr TypeSet kCacheTypes("i8, u8 or f8e4m3fn", {DType::I8, DType::U8, DType::F8E4M3FN});
constexpr int kNibbleOffset = 8;

Value packed(Value steps) {
  const Value shifted = unary(UnaryOp::Round, steps) + kNibbleOffset;
  const Value nibbles = minimum(maximum(shifted, 0), 15);
  const Dim bytes = steps.dim(3) / 2;
  return cast(slice(nibbles, 3, 0, bytes, 2) + slice(nibbles, 3, 1, bytes, 2) * 16, DType::U8);
}

Value unpacked(Value bytes) {
  const Value both = unsqueeze(cast(bytes, DType::F32), {4});
  const Value high = floor(both / 16);
  const Value nibbles = concat(Values{both - high * 16, high}, 4);
  return reshape(nibbles, {bytes.dim(0), bytes.dim(1), bytes.dim(2), bytes.dim(3) * 2}) -
         kNibbleOffset;
}

// How keys or values are stored: as they are, or quantized with a scale.
//
// Those are i8, 8-bit floats, or nibbles in u8: two to a byte, the first in the low half, each
// offset by 8.
class CacheFormat {
 public:
  // For `heads`, from the attribute `mode` and the inputs that hold the past and the scale.
  CacheFormat(const Node& node, Value heads, std::string_view mode, int past, int scale);

  Value encode(Value heads) const;
  Value decode(Value stored) const;

 private:
  DType real_;
  DType stored_ = DType::F32;
  Value scale_;  // None if the cache is not quantised.
};

CacheFormat::CacheFormat(const Node& node, Value heads, std::string_view mode, int past, int scale)
    : real_(heads.dtype()) {
  const std::string_view kind = node.choice(mode, {"NONE", "PER_TENSOR", "PER_CHANNEL"});
  if (kind == "NONE") return;
  if (!node.has_input(past) || !node.has_input(scale))
    Node::reject(mode, "asks for a quantised cache, which needs a past and a scale");
  stored_ = node.input_of_rank(past, 4, kCacheTypes).dtype();
  const bool nibbles = stored_ == DType::U8;
  if ((node.integer("kv_cache_bit_width", 8) == 4) != nibbles)
    Node::reject("kv_cache_bit_width", "must be 4 for a cache of u8, and 8 for any other");
  node.require(divides(nibbles ? 2 : 1, heads.dim(3)), Kind::ShapeMismatch,
               "heads of width {} do not fill whole bytes", heads.dim(3));

  const Value given = cast(node.input(scale, kFloats), DType::F32);
  const Shape shape = kind == "PER_TENSOR" ? Shape() : Shape{heads.dim(1), 1, heads.dim(3)};
  node.require(equal(product(given.shape()), product(shape)), Kind::ShapeMismatch,
               "the {} scale {} does not fit the heads {}", kind, given, heads);
  scale_ = reshape(given, shape);
}

Value CacheFormat::encode(Value heads) const {
  if (!scale_) return heads;
  const Value real = cast(heads, DType::F32);
  if (stored_ == DType::U8) return packed(real / scale_);
  return quantize(real, scalar_like(real, -0.0), scale_,
                  stored_);  // Adding -0 keeps a zero's sign.
}

Value CacheFormat::decode(Value stored) const {
  if (!scale_) return stored;
  const Value q = stored_ == DType::U8 ? unpacked(stored) : stored;
  return cast(dequantize(q, scalar_like(scale_, 0), scale_), real_);
}

enum GroupedInput : uint8_t {
  kPastKeys = 3,
  kPastValues,
  kLastPositions,
  kTotalLength,
  kCos,
  kSin,
  kPositions,
  kScoreBias,
  kSink,
  kKeyScale,
  kValueScale,
  kQueryNorm,
  kKeyNorm,
  kQueryLengths,
};

class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(const Node& node)
      : node_(node), graph_(node.graph()), heads_(read_heads()) {
    total_ = max(node.dim_of(node.scalar_input(kTotalLength, kIndices)), 0);
    const Dim held = past(kPastKeys, heads_.keys).dim(2);
    capacity_ = slides() || in_place() ? held : max(held, total_);
    if (in_place()) {
      node.require(at_most(total_, held), Kind::ShapeMismatch,
                   "a cache with room for {} tokens cannot take {} in place", held, total_);
    }
    locate_tokens(held);
    if (node.has_input(kQueryNorm) || node.has_input(kKeyNorm)) {
      heads_.queries = normalized(heads_.queries, kQueryNorm, "q_norm_epsilon");
      heads_.keys = normalized(heads_.keys, kKeyNorm, "k_norm_epsilon");
    }
    if (node.flag("do_rotary")) rotate_heads();
  }

  Values outputs() const {
    // A window of a cache may drop tokens in this step that its first queries still see.
    const Dim reach = slides() ? capacity_ + heads_.keys.dim(2) : total_;
    const auto read = [&](int index, Value fresh, Value first, Dim count) {
      if (only_appends()) return extended(past(index, fresh), fresh);
      return read_cache(node_, past(index, fresh), fresh, step_, first, count);
    };
    const CacheFormat key_format(node_, heads_.keys, "k_quant_type", kPastKeys, kKeyScale);
    const CacheFormat value_format(node_, heads_.values, "v_quant_type", kPastValues, kValueScale);
    const Value new_keys = key_format.encode(heads_.keys);
    const Value new_values = value_format.encode(heads_.values);
    const Value present_keys = read(kPastKeys, new_keys, dropped(step_.end), capacity_);
    const Value present_values = read(kPastValues, new_values, dropped(step_.end), capacity_);
    const auto seen = [&](int index, Value fresh, Value present) {
      return slides() ? read(index, fresh, step_.oldest, reach) : slice(present, 2, 0, reach);
    };
    const Value keys = key_format.decode(seen(kPastKeys, new_keys, present_keys));
    const Value products = attention_scores(node_, heads_.queries, keys, nonzero_scale(node_));
    const Value scores = with_hidden_keys(biased(soft_capped(node_, products)));
    const Value weights = attention_weights(scores, sink(scores));
    Value values = value_format.decode(seen(kPastValues, new_values, present_values));
    // What lies past a row's end may be anything, and a NaN would survive its weight of 0.
    if (in_place())
      values = select(iota(graph_, values.shape(), 2) < step_.end, values, scalar_like(values, 0));
    const Value y = weighted_values(node_, weights, values);
    const DType dtype = heads_.queries.dtype();
    const Value hidden = scores <= -std::numeric_limits<double>::infinity();
    const Value shown = node_.integer("qk_output", 0) == 2
                            ? weights
                            : select(hidden, scalar_like(scores, 0), scores);
    return {merge_heads(cast(y, dtype)), present_keys, present_values, cast(shown, dtype)};
  }

 private:
  bool slides() const { return node_.flag("sliding_window_cache"); }

  bool only_appends() const { return !slides() && !node_.has_input(kQueryLengths); }

  // Whether the caller's past caches become the present ones, as they may in ONNX Runtime.
  bool in_place() const {
    const auto is_overwritten = [&](int index) {
      return node_.has_input(index) && is_overwritten_input(graph_, node_.operand(index).id());
    };
    return only_appends() && is_overwritten(kPastKeys) && is_overwritten(kPastValues);
  }

  Heads read_heads() const {
    const Value query = node_.input_of_rank(0, 3, kFloats);
    const Dim count = node_.positive("num_heads");
    const Dim shared = node_.positive("kv_num_heads");
    if (node_.has_input(1)) {
      return {split_heads(node_, query, count),
              split_heads(node_, node_.input_of_rank(1, 3, kFloats), shared),
              split_heads(node_, node_.input_of_rank(2, 3, kFloats), shared)};
    }
    const Dim width = query.dim(2) / (count + (shared * 2));
    return unpack(node_, query, {count * width, shared * width, shared * width}, count, shared);
  }

  Value past(int index, Value fresh) const {
    return node_.has_input(index) ? node_.input_of_rank(index, 4) : slice(fresh, 2, 0, 0);
  }

  // What `read_cache` gives for a cache that drops nothing, in one pass over the past.
  Value extended(Value held, Value fresh) const {
    append_to_cache(node_, held, fresh);  // For its checks.
    const Value zero = scalar_like(fresh, 0);
    Shape room = held.shape();
    room[2] = capacity_ - held.dim(2);

    const Value rows = step_.start + iota(graph_, fresh.shape(), 2);
    const auto cleared = [&] {
      const Value kept = select(iota(graph_, held.shape(), 2) < step_.start, held, zero);
      return concat(Values{kept, full(zero, room)}, 2);
    };
    return scatter(in_place() ? held : cleared(), {0, 1, kIndexed, 3}, {&rows, 1},
                   select(rows < step_.end, fresh, zero), Combiner::Replace);
  }

  Value row_numbers(int index) const {
    const Dim batch = heads_.queries.dim(0);
    const Value given = node_.input(index, kIndices);
    node_.require(equal(product(given.shape()), batch), Kind::ShapeMismatch,
                  "input {} is {}, but the batch has {} rows", index, given, batch);
    return reshape(cast(given, DType::I64), {batch, 1, 1, 1});
  }

  // A row of a first prompt may be shorter than the queries, and then has padding at its end.
  void locate_tokens(Dim held) {
    const Dim length = heads_.queries.dim(2);
    step_.end = row_numbers(kLastPositions) + 1;
    const Dim longest = require_lengths(node_, step_.end, total_);
    Value queries = minimum(step_.end, dim_value(graph_, length));
    if (node_.has_input(kQueryLengths)) {
      require_lengths(node_, row_numbers(kQueryLengths), length);
      queries = minimum(queries, row_numbers(kQueryLengths));
    }
    first_query_ = step_.end - queries;
    step_.start = step_.end - minimum(queries, dim_value(graph_, heads_.keys.dim(2)));
    step_.oldest = dropped(step_.start);
    if (only_appends()) {
      // The longest row then starts last.
      require_within_steps(node_, longest - min(length, heads_.keys.dim(2)), held);
    } else {
      require_lengths(node_, step_.start - step_.oldest, held);
    }
  }

  // How many of the first `tokens` the cache no longer holds. It drops all that it can at once.
  Value dropped(Value tokens) const {
    if (!slides()) return dim_value(graph_, 0);
    const int64_t window = node_.positive("local_window_size");
    node_.require(at_least(capacity_, window), Kind::ShapeMismatch,
                  "a cache of {} tokens cannot hold a window of {}", capacity_, window);
    const Value at_once = dim_value(graph_, capacity_ - window + 1);
    return maximum(tokens - dim_value(graph_, window), 0) / at_once * at_once;
  }

  Value normalized(Value heads, int index, std::string_view epsilon) const {
    const Value x = widen(heads);
    const Value factor = inverse_root_mean_square(
        x, {3}, node_.number(epsilon, node_.number("qk_norm_epsilon", 1e-6F)));
    return cast(x * factor * parameter_of_shape(node_, index, {x.dim(3)}), heads.dtype());
  }

  Value token_positions() const {
    const Dim length = heads_.queries.dim(2);
    if (!node_.has_input(kPositions)) {
      // Padding takes the last position, which the tables are certain to have.
      return minimum(positions_from(first_query_, length),
                     squeeze(maximum(step_.end - 1, 0), {2, 3}));
    }
    const Value given = cast(node_.input_of_rank(kPositions, 2, kIndices), DType::I64);
    const Value listed = fit_to(node_, given, {heads_.queries.dim(0), length});
    if (node_.has_input(kQueryLengths)) return listed;
    // A first prompt counts on from the first position that it is given.
    const Value first = slice(slice(given, 0, 0, min(given.dim(0), 1)), 1, 0, min(given.dim(1), 1));
    return select(is_equal(dim_value(graph_, length), dim_value(graph_, total_)),
                  first + iota(graph_, length), listed);
  }

  void rotate_heads() {
    const Value positions = token_positions();
    const bool interleaved = node_.flag("rotary_interleaved");
    // A layer that only reads the cache of another has no new keys.
    for (Value* heads : {&heads_.queries, &heads_.keys}) {
      const Value own = slice(positions, 1, 0, min(heads->dim(2), positions.dim(1)));
      *heads = rotate(node_, *heads, angles_at(node_, kCos, own), interleaved);
    }
  }

  Value biased(Value scores) const {
    if (!node_.has_input(kScoreBias)) return scores;
    const Value given = cast(node_.input_of_rank(kScoreBias, 4, kFloats), scores.dtype());
    const Shape shape = {scores.dim(0), scores.dim(1), scores.dim(2), total_};
    const Value bias = fit_to(node_, given, shape);
    if (!slides()) return scores + bias;
    const Value column =
        minimum(key_positions(scores) + step_.oldest, dim_value(graph_, total_ - 1));
    return scores +
           gather(broadcast_to(bias, shape), {0, 1, 2, kIndexed}, {&column, 1}, scores.shape());
  }

  Value with_hidden_keys(Value scores) const {
    const int64_t window =
        node_.integer("local_window_size", -1);  // It counts the query's own key.
    scores = masked(scores, key_positions(scores) < step_.end - step_.oldest);
    return within_window(scores, query_positions(scores) + (first_query_ - step_.oldest),
                         window > 0 ? window - 1 : -1, node_.flag("causal", true) ? 0 : -1);
  }

  Value sink(Value scores) const {
    if (node_.has_input(kSink))
      return along_axis(parameter_of_shape(node_, kSink, {scores.dim(1)}), 1, 4);
    return node_.integer("smooth_softmax", 0) == 1 ? scalar_like(scores, 0) : Value();
  }

  const Node& node_;
  Graph& graph_;
  Heads heads_;
  Dim total_;     // No row has more tokens.
  Dim capacity_;  // Of the caches that the node gives.
  CacheStep step_;
  Value first_query_;  // Its position in each row.
};

Values group_query_attention(Node& node) { return GroupQueryAttention(node).outputs(); }

}  // namespace

constexpr Family kGroupQueryAttentionOperators = {
    {"GroupQueryAttention", 1, 7, 17, group_query_attention, kContribDomain},
};

}  // namespace onnxc::frontend
