#include "codegen/gpu/generators/attention.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numbers>
#include <numeric>

#include "codegen/fusion/elementwise.h"
#include "codegen/gpu/generators/attention_products.h"
#include "codegen/gpu/generators/visible_keys.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::Scalar;
using loop::Variable;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kFloatBytes = sizeof(float);
constexpr int kQuad = 4;  // The threads that share a row of a fragment.
constexpr int kLeastParameter = 17;

// For arguments up to 0, where the rounding of the product is small beside the result of 0.
Expr exp_of_negative(Expr x) { return rough_exp2(x * std::numbers::log2e); }

// What sums that are relative to `top` are multiplied by, to be relative to `higher`. Never NaN.
Expr rescaling(Expr top, Expr higher) {
  return select(top < higher, exp_of_negative(top - higher), like(top, 1));
}

Expr larger(Expr a, Expr b) { return max(a, b); }
Expr sum_of(Expr a, Expr b) { return a + b; }

// Some columns of one row, over some of its keys.
struct Partial {
  Expr top;
  Expr total;
  Expr sums;
};

class AttentionKernel {
 public:
  AttentionKernel(const Attention& op, const AttentionTiling& tiling, const Gpu& gpu)
      : op_(op),
        tiling_(tiling),
        visible_(op.scores, op.softmax.logits),
        b_(gpu, extent_of(op.scores, tiling.head_axes) * tiling.row_tiles * tiling.splits,
           tiling.warps() * kWarpSize),
        shared_(b_.reserve_shared(tiling.shared_bytes)),
        pitch_(partial_pitch(op)) {
    b_.take_as_parameters(kLeastParameter);
  }

  GeneratedKernel generate() {
    locate_block();
    const int inner = op_.key_axis();
    const OperandTile queries(op_.queries, head_, tiling_.row_axes, inner, shared_, tiling_.rows());
    const OperandTile keys(op_.keys, head_, {inner}, inner - 1, queries.end(), tiling_.keys());
    const OperandTile values(op_.values, head_, {inner - 1}, inner, keys.end(), tiling_.keys());
    const KeyRange own = own_keys();
    const KeyRange seen = visible_part(own);

    start_rows();
    queries.fill(b_, first_row_, row_count_);
    walk(queries, keys, values, seen);
    wait_for_copies(b_, 0);
    barrier(b_);
    share_partial_results();
    barrier(b_);
    if (visible_.may_hide_some()) {
      spread_hidden_nan(values, own, seen);
      barrier(b_);
    }
    finish_rows();
    return b_.finish(fmt::format("attention {}x{}", tiling_.rows(), tiling_.keys()),
                     product(op_.scores.extents) * (2 * int64_t{op_.depth() + op_.width()}));
  }

 private:
  // What a thread keeps for each of its two rows.
  struct Row {
    Expr index;
    std::vector<std::pair<TermId, Expr>> loads;  // That are the same for all keys.
    Variable top;
    Variable total;  // Of this thread's keys.
  };

  Expr number(double x) { return b_.number({Scalar::F32}, x); }
  // Among the warps with the same columns.
  Expr warp() { return b_.warp() & ((tiling_.row_warps * tiling_.key_warps) - 1); }
  Expr warp_row() { return (warp() & (tiling_.row_warps - 1)) * kFragmentRows; }
  Expr warp_key() { return tiling_.key_warps == 1 ? b_.i32(0) : warp() * tiling_.warp_keys; }
  Expr warp_column() {
    if (tiling_.column_warps == 1) return b_.i32(0);
    return quotient(b_.warp(), tiling_.row_warps * tiling_.key_warps) * tiling_.warp_columns;
  }
  Expr lane_row() { return quotient(b_.lane(), kQuad); }
  Expr lane_column() { return (b_.lane() & (kQuad - 1)) * 2; }
  bool may_split() const { return tiling_.splits != 1 && op_.partial_buffer; }

  // Rows past the end repeat the last.
  Expr row_at(Expr local) {
    return first_row_ + convert(min(local, row_count_ - 1), first_row_.scalar());
  }

  Point first_key_of(Expr row) {
    return {op_.scores, {head_, {tiling_.row_axes, row}, {{}, b_.i32(0)}}, Lanes{}};
  }

  // Late rows come first, since under a causal mask they take longest.
  void locate_block() {
    const Expr block = b_.block();
    const Expr splits = b_.index_as(block.scalar(), tiling_.splits);
    const Expr tiles = b_.index_as(block.scalar(), max(tiling_.row_tiles, 1));
    tile_ = quotient(block, splits);
    split_ = remainder(block, splits);
    head_ = {tiling_.head_axes, quotient(tile_, tiles)};
    const Dim rows = extent_of(op_.scores, tiling_.row_axes);
    const Scalar type = index_type(rows);
    first_row_ = convert(tiles - 1 - remainder(tile_, tiles), type) * tiling_.rows();
    row_count_ = convert(min(b_.index_as(type, rows) - first_row_, tiling_.rows()), Scalar::I32);
  }

  KeyRange own_keys() {
    const Expr count = b_.index(op_.key_count());
    if (!may_split()) return {b_.index(0), count};
    const Dim tiles = ceil_divide(op_.key_count(), Dim(tiling_.keys()));
    const Expr span = b_.index(ceil_divide(tiles, tiling_.splits) * tiling_.keys());
    const Expr begin = min(convert(split_, Scalar::I64) * span, count);
    return {begin, min(begin + span, count)};
  }

  // The whole tiles that some row of the block may see. Each warp finds the same.
  KeyRange visible_part(const KeyRange& own) {
    if (!visible_.may_hide_some()) return own;
    KeyRange all = {own.end, own.begin};
    for (int first = 0; first < tiling_.rows(); first += kWarpSize) {
      Point point = first_key_of(row_at(b_.lane() + first));
      const KeyRange range = visible_.of_query(b_, point);
      all = {min(all.begin, range.begin), max(all.end, range.end)};
    }
    const Expr lowest =
        reduce_lanes(all.begin, kWarpSize, [](Expr a, Expr b) { return min(a, b); });
    const Expr highest = reduce_lanes(all.end, kWarpSize, larger);
    const Expr begin = max(lowest & -tiling_.keys(), own.begin);
    return {begin, max(min((highest + (tiling_.keys() - 1)) & -tiling_.keys(), own.end), begin)};
  }

  void start_rows() {
    for (const int below : {0, kFragmentRows / 2}) {
      const Expr index = row_at(warp_row() + lane_row() + below);
      Point point = first_key_of(index);
      point.define(op_.softmax.maximum, number(-kInfinity));
      std::vector<std::pair<TermId, Expr>> loads;
      for (TermId term = 0; term < op_.softmax.logits; ++term)
        if (op_.scores.terms[term].kind == Term::Kind::Load &&
            !changes_along(op_.scores, term, op_.key_axis()))
          loads.emplace_back(term, point.value(term));
      rows_.push_back({index, loads, Variable(point.value(op_.softmax.top)), Variable(number(0))});
    }
    for (int column = 0; column < tiling_.warp_columns; column += kFragmentColumns)
      sums_.emplace_back(splat(number(0), 4));
  }

  // The values arrive while the scores are computed, and the next keys while they are used.
  void walk(const OperandTile& queries, const OperandTile& keys, const OperandTile& values,
            const KeyRange& range) {
    const Scalar type = index_type(op_.key_count());
    const Expr end = convert(range.end, type);
    const auto count_from = [&](Expr first) {
      if (op_.key_count() % tiling_.keys() == 0) return b_.i32(tiling_.keys());
      return convert(min(end - first, tiling_.keys()), Scalar::I32);
    };
    const auto fetch_keys = [&](Expr first) {
      b_.when(first < end, [&] { keys.fill(b_, first, count_from(first)); });
      commit_copies(b_);
    };
    fetch_keys(convert(range.begin, type));
    b_.loop(convert(range.begin, type), end, tiling_.keys(), [&](Expr first) {
      wait_for_copies(b_, 0);
      barrier(b_);
      values.fill(b_, first, count_from(first));
      commit_copies(b_);
      SumFragments scores =
          multiply_by_keys(b_, queries, warp_row(), keys, warp_key(), tiling_.warp_keys);
      wait_for_copies(b_, 0);
      barrier(b_);
      fetch_keys(first + tiling_.keys());

      Expr factors = splat(number(0), 4);
      for (int half = 0; half < 2; ++half) {
        const Expr factor = exponentiate(scores, half, first, count_from(first));
        factors = insert(insert(factors, 2 * half, factor), (2 * half) + 1, factor);
      }
      // Added outside the tensor core, which would truncate.
      multiply_by_values(
          b_, scores, values, warp_key(), warp_column(), tiling_.warp_columns,
          [&](int fragment, Expr product) {
            sums_[fragment].set(multiply_add(sums_[fragment].get(), factors, product));
          });
    });
  }

  // The logits of one row, two for each fragment. Keys past the end get minus infinity.
  std::vector<Expr> logits_of(const SumFragments& scores, int half, Expr first, Expr count) {
    const Row& row = rows_[half];
    const int lanes = op_.key_count() % 2 == 0 ? 2 : 1;
    const bool is_whole = count.constant() == tiling_.keys();
    const Axes key_axis = {op_.key_axis()};
    std::vector<Expr> logits;
    for (int i = 0; i < 2 * std::ssize(scores); i += lanes) {
      const Expr key = warp_key() + lane_column() + ((i / 2 * kFragmentColumns) + (i % 2));
      Point point(op_.scores,
                  {head_,
                   {tiling_.row_axes, row.index},
                   {key_axis, first},
                   {key_axis, is_whole ? key : min(key, count - lanes)}},
                  Lanes{lanes});
      for (const auto& [term, value] : row.loads) point.define(term, value);
      Expr products = splat(number(0), lanes);
      for (int lane = 0; lane < lanes; ++lane)
        products = insert(products, lane, extract(scores[i / 2], (2 * half) + (i % 2) + lane));
      point.define_anchor(products);
      Expr x = point.value(op_.softmax.logits);
      if (!is_whole) x = select(key < count, x, like(x, -kInfinity));
      for (int lane = 0; lane < lanes; ++lane) logits.push_back(extract(x, lane));
    }
    return logits;
  }

  // Of the exponentials. They add up to 1 at most, so that a mean of huge values stays finite.
  double height() const {
    constexpr int64_t kMostKeys = 1 << 20;
    if (op_.values.dtype() == DType::F16) return 1;
    const int64_t keys = std::clamp<int64_t>(op_.key_count().range().max, 1, kMostKeys);
    return 1.0 / static_cast<double>(std::bit_ceil(static_cast<uint64_t>(keys)));
  }

  // Replaces the scores of one row by their exponentials. Gives the factor for its earlier sums.
  Expr exponentiate(SumFragments& scores, int half, Expr first, Expr count) {
    const Row& row = rows_[half];
    const std::vector<Expr> logits = logits_of(scores, half, first, count);
    const Expr earlier = row.top.get();
    const Expr top =
        reduce_lanes(std::accumulate(logits.begin(), logits.end(), earlier, larger), kQuad, larger);
    const Expr shift = select(is_equal(top, -kInfinity), number(0), top);
    Expr total;
    for (int i = 0; i < std::ssize(logits); ++i) {
      const Expr e = exp_of_negative(logits[i] - shift);
      total = total ? total + e : e;
      // The total keeps a NaN, which drops the whole row. Its sums then tell only of the values.
      const Expr weight = op_.softmax.drops_nan ? max(number(0), e) : e;
      scores[i / 2] = insert(scores[i / 2], (2 * half) + (i % 2), weight * height());
    }
    const Expr factor = rescaling(earlier, top);
    row.top.set(top);
    row.total.set(multiply_add(row.total.get(), factor, total));
    return factor;
  }

  // ---- Partial results: of each warp in shared memory, and of each block in global memory

  int64_t top_column() const { return pitch_ - kFragmentColumns; }

  void share_partial_results() {
    for (int half = 0; half < 2; ++half) {
      const Expr row = (warp() * kFragmentRows) + lane_row() + (half * kFragmentRows / 2);
      const Expr line = advance(shared_, row * pitch_, kFloatBytes);
      const Expr column = warp_column() + lane_column();
      for (int i = 0; i < std::ssize(sums_); ++i) {
        const Expr pair = part_of(sums_[i].get(), 2 * half, 2);
        b_.store(advance(line, column + (i * kFragmentColumns), kFloatBytes), pair);
      }
      const Expr total = reduce_lanes(rows_[half].total.get(), kQuad, sum_of);
      b_.when(is_equal(column, 0), [&] { store_row(line, rows_[half].top.get(), total); });
    }
  }

  void store_row(Expr line, Expr top, Expr total) {
    b_.store(advance(line, top_column() * kFloatBytes), insert(splat(top, 2), 1, total));
  }

  // A value that is not finite gives NaN under a weight of 0 too, so hidden ones are still read.
  void spread_hidden_nan(const OperandTile& values, const KeyRange& own, const KeyRange& seen) {
    const int lanes = values.lanes();
    const int per_line =
        std::min(static_cast<int>(std::bit_ceil(unsigned(op_.width() / lanes))), kWarpSize);
    const Expr skipped = seen.end - seen.begin;
    const Expr first = own.begin + convert(quotient(b_.thread(), per_line), Scalar::I64);
    b_.loop((b_.thread() & (per_line - 1)) * lanes, b_.i32(op_.width()), per_line * lanes,
            [&](Expr column) {
              const Variable zeros(splat(number(0), lanes));
              b_.loop(first, own.end - skipped, b_.threads() / per_line, [&](Expr i) {
                const Expr x = values.read(select(i < seen.begin, i, i + skipped), column);
                zeros.set(multiply_add(x, number(0), zeros.get()));
              });
              const Expr found = zeros.get();
              b_.when(is_not_equal(fold_lanes(found, sum_of), 0),
                      [&] { b_.loop(row_count_, [&](Expr row) { set_nan(row, column, found); }); });
            });
  }

  // Several threads may do it at once. The largest i32 has the bits of a NaN.
  void set_nan(Expr row, Expr column, Expr where) {
    using Limits = std::numeric_limits<int32_t>;
    for (int lane = 0; lane < where.lanes(); ++lane)
      atomic(
          loop::AtomicOp::Max, advance(shared_, (row * pitch_) + column + lane, kFloatBytes),
          select(is_equal(extract(where, lane), 0), b_.i32(Limits::min()), b_.i32(Limits::max())));
  }

  // The row in each of `parts` tiles that follow one another, added up in their order.
  Partial merge(Expr tiles, Expr parts, Expr row, Expr column, int lanes) {
    const auto load = [&](Expr part) -> Partial {
      const Expr line = advance(tiles, ((part * tiling_.rows()) + row) * pitch_, kFloatBytes);
      const Expr both = b_.load({Scalar::F32, 2}, advance(line, top_column() * kFloatBytes));
      return {extract(both, 0), extract(both, 1),
              b_.load({Scalar::F32, lanes}, advance(line, column, kFloatBytes))};
    };
    if (parts.constant() == 1) return load(b_.i32(0));
    const Variable highest(number(-kInfinity));
    b_.loop(parts, [&](Expr part) { highest.set(max(highest.get(), load(part).top)); });
    const Expr top = highest.get();
    const Variable total(number(0));
    const Variable sums(splat(number(0), lanes));
    b_.loop(parts, [&](Expr part) {
      const Partial next = load(part);
      const Expr factor = rescaling(next.top, top);
      total.set(multiply_add(next.total, factor, total.get()));
      sums.set(multiply_add(next.sums, factor, sums.get()));
    });
    return {top, total.get(), sums.get()};
  }

  void finish_rows() {
    const int lanes = std::gcd(op_.width(), 4);
    const auto for_each_vector = [&](const std::function<void(Expr, Expr)>& body) {
      const int per_row = op_.width() / lanes;
      b_.loop(b_.thread(), row_count_ * per_row, b_.threads(),
              [&](Expr i) { body(quotient(i, per_row), remainder(i, b_.i32(per_row)) * lanes); });
    };
    const auto of_block = [&](Expr row, Expr column) {
      return merge(shared_, b_.i32(tiling_.key_warps), row, column, lanes);
    };
    if (!may_split())
      return for_each_vector([&](Expr row, Expr at) { finish(row, at, of_block(row, at)); });

    const Expr splits = b_.index_as(Scalar::I32, tiling_.splits);
    const Expr tiles = advance(b_.buffer(*op_.partial_buffer), b_.block() - split_,
                               tiling_.rows() * pitch_ * kFloatBytes);
    const Variable is_last(b_.integer({Scalar::Bit}, 1));
    b_.when(1 < splits, [&] {
      for_each_vector([&](Expr row, Expr column) {
        const Partial own = of_block(row, column);
        const Expr place = (convert(split_, Scalar::I32) * tiling_.rows()) + row;
        const Expr line = advance(tiles, place * pitch_, kFloatBytes);
        b_.store(advance(line, column, kFloatBytes), own.sums);
        b_.when(is_equal(column, 0), [&] { store_row(line, own.top, own.total); });
      });
      is_last.set(b_.is_last_to_arrive(tile_, splits));
    });
    b_.when(is_last.get(), [&] {
      for_each_vector([&](Expr row, Expr column) {
        const Variable top(number(0));
        const Variable total(number(0));
        const Variable sums(splat(number(0), lanes));
        const auto take = [&](const Partial& all) {
          top.set(all.top);
          total.set(all.total);
          sums.set(all.sums);
        };
        b_.when(
            1 < splits, [&] { take(merge(tiles, splits, row, column, lanes)); },
            [&] { take(of_block(row, column)); });
        finish(row, column, {top.get(), total.get(), sums.get()});
      });
    });
  }

  // The sums' factor is the weight that the formula gives an exponential of 1, or of 0 if all are.
  void finish(Expr local, Expr column, const Partial& all) {
    const Softmax<TermId>& softmax = op_.softmax;
    const Expr row = first_row_ + convert(local, first_row_.scalar());
    const Expr total = select(is_equal(all.top, -kInfinity), number(std::nan("")), all.total);
    Point weight = first_key_of(row);
    weight.define(softmax.top, all.top);
    weight.define(softmax.total, total);
    weight.define(softmax.exponential, select(is_equal(total, 0), number(0), number(1)));
    for (const TermId cast : softmax.casts)
      weight.define(cast, weight.value(op_.scores.terms[cast].operands[0]));
    const Expr factor = select(0 < b_.index(op_.key_count()),
                               weight.value(softmax.weights) * (1 / height()), number(0));

    Point point(op_.result, {head_, {tiling_.row_axes, row}, {{op_.key_axis()}, column}},
                Lanes{all.sums.lanes()});
    point.define_anchor(all.sums * factor);
    point.store_all();
  }

  const Attention& op_;
  const AttentionTiling& tiling_;
  VisibleKeys visible_;
  KernelBuilder b_;
  Expr shared_;
  int64_t pitch_;

  Expr tile_;  // Counts the tiles of rows of all heads.
  Expr split_;
  Coordinate head_;
  Expr first_row_;
  Expr row_count_;
  std::vector<Row> rows_;
  std::vector<Variable> sums_;  // Fragments of the second product.
};

}  // namespace

GeneratedKernel generate_attention(const Attention& op, const AttentionTiling& tiling,
                                   const Gpu& gpu) {
  return AttentionKernel(op, tiling, gpu).generate();
}

}  // namespace onnxc::codegen::gpu
