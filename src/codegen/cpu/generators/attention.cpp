#include "codegen/cpu/generators/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>
#include <numeric>

#include "codegen/cpu/generators/block_product.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Scalar;

constexpr int64_t kLongestPrefetch = 128;

// Some rows of one matrix, in a space of [batch..., rows, columns].
class Block {
 public:
  Block(const Shape& extents, int most_rows, Expr task) : extents_(extents) {
    loop::Builder& b = task.builder();
    const Dim rows = extents[row_axis()];
    const Expr blocks = b.index(max(ceil_divide(rows, Dim(most_rows)), 1));
    matrix_ = {Axes(row_axis()), quotient(task, blocks)};
    std::iota(matrix_.axes.begin(), matrix_.axes.end(), 0);
    first_ = remainder(task, blocks) * most_rows;
    count_ = rows % most_rows == 0 ? b.index(most_rows) : min(b.index(rows) - first_, most_rows);
  }

  Expr matrix() const { return matrix_.index; }
  int row_axis() const { return static_cast<int>(extents_.size()) - 2; }
  Expr first() const { return first_; }
  Expr count() const { return count_; }

  // With its lanes along a row.
  Point along(const Fusion& fusion, Expr row, Expr column, Lanes lanes) const {
    return {fusion, {matrix_, {{row_axis()}, first_ + row}, {{row_axis() + 1}, column}}, lanes};
  }
  // With a lane for each row.
  Point across(const Fusion& fusion, Expr row, int lanes) const {
    return {fusion, {matrix_, {{row_axis()}, first_ + row}}, {lanes, min(count_ - row, lanes)}};
  }

  void pack_matrix(const BlockProduct& product, const Access& right) const {
    product.pack_matrix(start_of(right, size_in(product)), right.strides[row_axis()],
                        right.strides.back());
  }

  void pack_rows(const BlockProduct& product, const Access& left) const {
    loop::Builder& b = first_.builder();
    const int64_t size = size_in(product);
    product.pack_rows(count_, [&](Expr row, Expr first, Lanes lanes) {
      const Expr line =
          advance(start_of(left, size), (first_ + row) * b.index(left.strides[row_axis()]), size);
      const Dim stride = left.strides.back();
      return load_lanes(product.operand_scalar(), advance(line, first * b.index(stride), size),
                        stride, lanes);
    });
  }

  // Asks for one row or column of the next matrix, if it is short and in one piece.
  void prefetch_line(const BlockProduct& product, const Access& access, Expr line, int along,
                     Dim length) const {
    if (access.strides[along] != 1 || !length.is_constant() || length.constant() > kLongestPrefetch)
      return;
    loop::Builder& b = first_.builder();
    const int64_t size = size_in(product);
    const Dim stride = access.strides[along == row_axis() ? along + 1 : row_axis()];
    const Expr start = advance(start_of(access, size, 1), line * b.index(stride), size);
    for (int64_t at = 0; at < length.constant() * size; at += runtime::kBufferAlignment)
      b.prefetch(advance(start, at));
  }

  void store_results(const Fusion& fusion, const BlockProduct& product, int native) const {
    loop::Builder& b = first_.builder();
    const Dim columns = fusion.extents.back();
    b.loop(count_, [&](Expr row) {
      for_each_vector(b.index(0), b.index(columns), columns, native, [&](Expr column, Lanes lanes) {
        Point point = along(fusion, row, column, lanes);
        point.define_anchor(b.load({product.sum_scalar(), native}, product.sums().at(row, column)));
        point.store_all();
      });
    });
  }

 private:
  static int64_t size_in(const BlockProduct& product) {
    return bit_width(product.operand_scalar()) / 8;
  }

  Expr start_of(const Access& access, int64_t size, int matrices_on = 0) const {
    const Coordinate matrix = {matrix_.axes, matrix_.index + matrices_on};
    return advance(first_.builder().buffer(access.buffer),
                   offset_of(matrix, extents_, access.strides), size);
  }

  const Shape& extents_;
  Coordinate matrix_;
  Expr first_;
  Expr count_;
};

Dim matrix_count(const Fusion& fusion) {
  return product(std::span(fusion.extents).first(fusion.extents.size() - 2));
}

Dim task_count(const Fusion& fusion, const Target& target) {
  return matrix_count(fusion) * query_blocks(fusion.extents.end()[-2], target);
}

// `height` times the exponential of what is not positive, or NaN. It is within 3 units in the last
// place, and 0 where it or the exponential is under 2^-126.5.
Expr exp_up_to(double height, Expr x) {
  const int halvings = std::max(-std::ilogb(height), 0);
  const int bias = 127 - halvings;
  const double rounder = 0x1.8p23 + bias;  // Leaves a float's exponent in the low bits.
  // A minimax fit of 2^r from -1/2 to 1/2, down to the constant.
  constexpr double kCoefficients[] = {0.00132647273, 0.00967151305, 0.0555073375,
                                      0.240222421,   0.693146978,   1};
  const Expr log2e = like(x, std::numbers::log2e);
  x = max(x, -bias * std::numbers::ln2);
  const Expr shifted = multiply_add(x, log2e, like(x, rounder));
  const Expr rest = multiply_add(x, log2e, rounder - shifted);
  Expr sum;
  for (const double coefficient : kCoefficients) {
    const Expr next = like(x, std::ldexp(height, halvings) * coefficient);
    sum = sum ? multiply_add(sum, rest, next) : next;
  }
  return sum * bitcast(bitcast(shifted, Scalar::I32) << 23, Scalar::F32);
}

Expr larger(Expr a, Expr b) { return max(a, b); }
Expr added(Expr a, Expr b) { return a + b; }

class AttentionGenerator {
 public:
  AttentionGenerator(const Attention& op, const Target& target)
      : op_(op),
        target_(target),
        shape_(choose_block_shape(target)),
        keys_(op.scores.extents.back()),
        vector_{Scalar::F32, shape_.lanes},
        scoring_(b_, target, shape_,
                 {op.scoring.compute, op.scoring.operand, op.scoring.depth, keys_}),
        weighing_(b_, target, shape_,
                  {.compute = op.weighing.compute,
                   .operand = op.weighing.operand,
                   .depth = keys_,
                   .columns = op.result.extents.back(),
                   .left = scoring_.sums(),
                   .takes_weights = normalises_sums()}),
        partials_(b_, shape_.rows, vector_),
        maxima_(b_, shape_.rows),
        tops_(b_, shape_.rows),
        peaks_(b_, shape_.rows),
        totals_(b_, shape_.rows),
        factors_(b_, shape_.rows) {}

  GeneratedKernel generate() {
    b_.loop(b_.task_begin(), b_.task_end(), 1, [&](Expr task) {
      const Block block(op_.result.extents, shape_.rows, task);
      b_.unless_prepared(block.matrix(), [&] {
        block.pack_matrix(scoring_, op_.scoring.right);
        block.pack_matrix(weighing_, op_.weighing.right);
      });
      block.pack_rows(scoring_, op_.scoring.left);
      scoring_.multiply(block.count());
      if (op_.softmax) {
        find_tops(block);
        exponentiate(block);
        find_factors(block);
        if (!normalises_sums()) pack_weights(block);
      } else {
        compute_any_weights(block);
      }
      weighing_.multiply(block.count());
      block.store_results(op_.result, weighing_, shape_.lanes);
    });
    const Dim depth = op_.scoring.depth + op_.result.extents.back();
    return b_.finish("attention", task_count(op_.result, target_),
                     product(op_.scores.extents) * (2 * depth + cost_of(op_.scores)));
  }

 private:
  Expr score_at(Expr row, Expr key) const { return scoring_.sums().at(row, key); }
  Expr scores(Expr row, Expr key, Lanes lanes) {
    return b_.load({Scalar::F32, lanes.count}, score_at(row, key));
  }
  Point point_at(const Block& block, Expr row, Expr key, Lanes lanes) {
    Point point = block.along(op_.scores, row, key, lanes);
    point.define_anchor(bitcast(scores(row, key, lanes), scoring_.sum_scalar()));
    return point;
  }
  void for_each_vector_of_rows(const Block& block, const std::function<void(Expr)>& body) {
    b_.loop(b_.index(0), block.count(), shape_.lanes, body);
  }
  Dim padded_keys() const { return ceil_divide(keys_, Dim(shape_.lanes)) * shape_.lanes; }
  // Whether the exponentials serve as weights, which saves a pass. In bf16 they would round
  // otherwise.
  bool normalises_sums() const {
    return op_.softmax && op_.softmax->weights == op_.weights &&
           op_.weighing.compute != ComputeType::Bf16;
  }
  bool counts_steps() const { return normalises_sums() && weighing_.rounds_to_bytes(); }
  // Steps count from a row's largest exponential, which is 1 if its top is its maximum.
  bool has_peaks() const { return counts_steps() && op_.softmax->top != op_.softmax->maximum; }
  // Of the exponentials. As floats, a block's add up to 1 at most, so their sums cannot overflow.
  double height() const {
    if (!normalises_sums()) return 1;
    return counts_steps() ? 255 : 1.0 / BlockProduct::kBlockWords;
  }

  // Turns the scores into logits, which end in negative infinity. A NaN is left to the totals.
  void find_tops(const Block& block) {
    const Softmax<TermId>& softmax = *op_.softmax;
    const bool are_logits = op_.scores.terms[softmax.logits].kind == Term::Kind::Anchor;
    const Expr lowest = b_.number(vector_, -std::numeric_limits<double>::infinity());
    b_.loop(block.count(), [&](Expr row) {
      partials_.set(row, reduce_row(keys_, lowest, larger, [&](Expr key, Lanes lanes) {
                      const Expr logits = filled(
                          point_at(block, row, key, lanes).value(softmax.logits), lanes, lowest);
                      if (!are_logits || lanes.active) b_.store(score_at(row, key), logits);
                      return logits;
                    }));
    });
    for_each_vector_of_rows(block, [&](Expr row) {
      const Expr maxima = partials_.fold(row, larger);
      Point point = block.across(op_.scores, row, shape_.lanes);
      point.define(softmax.maximum, maxima);
      maxima_.set(row, maxima);
      tops_.set(row, point.value(softmax.top));
      if (has_peaks())
        peaks_.set(row, max(exp_up_to(1, maxima - point.value(softmax.top)), 0x1p-100));
    });
  }

  // A head's operands are short pieces of long rows, which the CPU does not foresee. So each query
  // asks for its results, and for a query, a key and a value of the next head.
  void prefetch(const Block& block, Expr row) {
    const int rows = block.row_axis();
    const Dim width = op_.result.extents.back();
    const Expr position = block.first() + row;
    block.prefetch_line(scoring_, op_.scoring.left, position, rows + 1, op_.scoring.depth);
    block.prefetch_line(scoring_, op_.scoring.right, position, rows, op_.scoring.depth);
    block.prefetch_line(weighing_, op_.weighing.right, position, rows + 1, width);
    if (width.is_constant() && width.constant() <= kLongestPrefetch)
      block.along(op_.result, row, b_.index(0), {static_cast<int>(width.constant())})
          .prefetch({rows});
  }

  void exponentiate(const Block& block) {
    b_.loop(block.count(), [&](Expr row) {
      prefetch(block, row);
      const Expr top = tops_.get({Scalar::F32}, row);
      const Expr gain = has_peaks() ? 1 / peaks_.get({Scalar::F32}, row) : Expr();
      const auto exponential = [&](Expr key, Lanes lanes) {
        const Expr x = exp_up_to(height(), scores(row, key, lanes) - top);
        if (normalises_sums()) {
          weighing_.store_weights(row, key, gain ? x * gain : x);
        } else {
          b_.store(score_at(row, key), x);
        }
        return x;
      };
      partials_.set(row, reduce_row(padded_keys(), b_.number(vector_, 0), added, exponential));
    });
  }

  void find_factors(const Block& block) {
    const Softmax<TermId>& softmax = *op_.softmax;
    for_each_vector_of_rows(block, [&](Expr row) {
      const Expr totals = partials_.fold(row, added) / height();
      Point point = block.across(op_.scores, row, shape_.lanes);
      point.define(softmax.maximum, maxima_.get(vector_, row));
      point.define(softmax.total, totals);
      // Where the total is 0 or NaN, all weights are the same: 0 or NaN.
      point.define(softmax.exponential, select(0 < totals, like(totals, 1), totals));
      Expr factors = select(0 < b_.index(keys_), point.value(softmax.weights), like(totals, 0));
      if (has_peaks()) factors = select(0 < totals, factors * peaks_.get(vector_, row), factors);
      totals_.set(row, totals);
      factors_.set(row, factors);
      if (normalises_sums()) weighing_.scale_weights(row, factors / height());
    });
    if (!softmax.drops_nan || counts_steps()) return;
    b_.loop(block.count(), [&](Expr row) {
      const Expr total = totals_.get({Scalar::F32}, row);
      b_.when(is_not_equal(total, total), [&] {
        b_.loop(b_.index(0), b_.index(keys_), shape_.lanes,
                [&](Expr key) { b_.store(score_at(row, key), b_.number(vector_, 0)); });
      });
    });
  }

  void pack_weights(const Block& block) {
    weighing_.pack_rows(block.count(), [&](Expr row, Expr key, Lanes lanes) {
      Point point = block.along(op_.scores, row, key, lanes);
      point.define(op_.softmax->weights,
                   scores(row, key, lanes) * factors_.get({Scalar::F32}, row));
      return point.value(op_.weights);
    });
  }

  void compute_any_weights(const Block& block) {
    b_.loop(block.count(), [&](Expr row) {
      std::map<TermId, Expr> reductions;
      const auto value = [&](TermId term, Expr key, Lanes lanes) {
        Point point = point_at(block, row, key, lanes);
        for (const auto& [id, result] : reductions) point.define(id, result);
        return splat(point.value(term), lanes.count);
      };
      for (TermId id = 0; id < std::ssize(op_.scores.terms); ++id) {
        const Term& term = op_.scores.terms[id];
        if (term.kind != Term::Kind::Reduction) continue;
        const Combiner combiner = std::get<Reduce>(term.operation).combiner;
        const Combine combine = [&](Expr x, Expr y) {
          return emit_combine(combiner, x, y, term.dtype);
        };
        const Expr identity = splat(emit_identity(b_, combiner, term.dtype), shape_.lanes);
        const Expr partial = reduce_row(keys_, identity, combine, [&](Expr key, Lanes lanes) {
          return filled(value(term.operands[0], key, lanes), lanes, identity);
        });
        reductions[id] = fold_lanes(partial, combine);
      }
      walk_row(b_, keys_, shape_.lanes, [&](Expr key, Lanes lanes) {
        const Expr weights = value(op_.weights, key, lanes);
        if (weighing_.rounds_to_bytes()) return b_.store(score_at(row, key), weights);
        weighing_.store_weights(row, key, filled(weights, lanes, like(weights, 0)));
      });
    });
    if (!weighing_.rounds_to_bytes()) return;
    weighing_.pack_rows(block.count(),
                        [&](Expr row, Expr key, Lanes lanes) { return scores(row, key, lanes); });
  }

  const Attention& op_;
  const Target& target_;
  BlockShape shape_;
  Dim keys_;
  loop::Type vector_;
  KernelBuilder b_;
  BlockProduct scoring_;
  BlockProduct weighing_;
  RowVectors partials_;
  RowWords maxima_;
  RowWords tops_;
  RowWords peaks_;
  RowWords totals_;
  RowWords factors_;  // The weight of an exponential of 1.
};

}  // namespace

Dim query_blocks(Dim queries, const Target& target) {
  return ceil_divide(queries, Dim(choose_block_shape(target).rows));
}

GeneratedKernel generate_attention(const Attention& op, const Target& target) {
  return AttentionGenerator(op, target).generate();
}

GeneratedKernel generate_rounding_matmul(const Fusion& fusion, const ActivationProduct& op,
                                         const Target& target) {
  KernelBuilder b;
  const BlockShape shape = choose_block_shape(target);
  const BlockProduct matmul(b, target, shape,
                            {op.compute, op.operand, op.depth, fusion.extents.back()});
  b.loop(b.task_begin(), b.task_end(), 1, [&](Expr task) {
    const Block block(fusion.extents, shape.rows, task);
    b.unless_prepared(block.matrix(), [&] { block.pack_matrix(matmul, op.right); });
    block.pack_rows(matmul, op.left);
    matmul.multiply(block.count());
    block.store_results(fusion, matmul, shape.lanes);
  });
  return b.finish("rounding-matmul", task_count(fusion, target),
                  product(fusion.extents) * op.depth * 2);
}

}  // namespace onnxc::codegen::cpu
