#include "codegen/cpu/generators/gemv.h"

#include <algorithm>
#include <functional>
#include <span>

#include "codegen/cpu/generators/short_sums.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Variable;

constexpr int64_t kMaxStreams = 4;
constexpr int64_t kMaxSums = 12;        // In vectors.
constexpr int64_t kLongestDots = 4096;  // Each lane adds its share of them in one run.
constexpr int64_t kPrefetchedDots = 32;

// The right operand's columns lie along the depth, as the keys of attention do.
bool is_dot_products(const Contraction& op, int lanes) {
  return !op.packed && op.depth.right_stride == 1 && op.depth.left_stride == 1 &&
         op.depth.extent % lanes == 0 && op.depth.extent.range().max <= kLongestDots;
}

class GemvGenerator {
 public:
  GemvGenerator(KernelBuilder& b, const Fusion& fusion, const Contraction& op, const Tiling& tiling)
      : b_(b),
        fusion_(fusion),
        op_(op),
        tiling_(tiling),
        size_(element_bytes(op.dtype)),
        vector_{memory_scalar(op.dtype), tiling.lanes},
        columns_(fusion.extents.back() / op.groups),
        panels_(ceil_divide(columns_, Dim(tiling.width()))),
        streams_(std::clamp<int64_t>(std::min(kMaxSums / tiling.vectors, panels_.range().max), 1,
                                     kMaxStreams)),
        totals_(b.reserve_scratch(streams_ * tiling.width() * size_)) {}

  void emit() {
    const Expr hint = advance(b_.scratch(), runtime::kScratchHintOffset);
    if (tiling_.alternates)
      b_.unless_prepared(b_.index(0), [&] { b_.store(hint, ~b_.load({loop::Scalar::I64}, hint)); });
    backwards_ = (tiling_.alternates ? b_.load({loop::Scalar::I64}, hint) : b_.index(0)) < 0;
    b_.for_each_stretch(panels_, kMaxExtent, [&](Expr number, Expr first, Expr end) {
      const Matrix matrix = matrix_at(number);
      is_dot_products(op_, tiling_.lanes) ? emit_dot_products(matrix, first, end)
                                          : emit_streams(matrix, first, end);
    });
  }

 private:
  struct Matrix {
    Expr number;
    Coordinate batch;
    Expr first_column;  // Of its group.
    Expr left;
    Expr right;
  };

  struct Stream {
    Expr panel;  // Within its matrix.
    Expr start;
  };

  Matrix matrix_at(Expr number) {
    const Coordinate batch = {op_.batch, quotient(number, b_.index(op_.groups))};
    const Expr group = remainder(number, b_.index(op_.groups));
    const auto start = [&](const Access& access, Expr along_last) {
      return advance(b_.buffer(access.buffer),
                     offset_of(batch, fusion_.extents, access.strides) +
                         (along_last * b_.index(access.strides.back())),
                     size_);
    };
    const Expr first_column = group * b_.index(columns_);
    return {number, batch, first_column, start(op_.left, group),
            op_.packed
                ? advance(b_.buffer(op_.right.buffer),
                          number * b_.index(panels_ * op_.depth.extent), tiling_.width() * size_)
                : start(op_.right, first_column)};
  }

  // Finishes the columns of the panels from `first` to `end`, with the sums that `sums_at` gives.
  void finish(const Matrix& matrix, Expr first, Expr end,
              const std::function<Expr(Expr)>& sums_at) {
    const Axes last = {static_cast<int>(fusion_.extents.size()) - 1};
    for_each_vector(first * tiling_.width(), min(end * tiling_.width(), b_.index(columns_)),
                    columns_, tiling_.lanes, [&](Expr column, Lanes lanes) {
                      const Expr sums = sums_at(column);
                      Point point(fusion_, {matrix.batch, {last, matrix.first_column + column}},
                                  lanes);
                      point.define_anchor(sums);
                      point.store_all();
                    });
  }

  std::vector<Variable> zeros(int64_t count) {
    std::vector<Variable> sums;
    for (int64_t i = 0; i < count; ++i) sums.emplace_back(b_.number(vector_, 0));
    return sums;
  }

  void emit_dot_products(const Matrix& matrix, Expr first, Expr end) {
    const Expr stride = b_.index(op_.right.strides.back() * size_);
    finish(matrix, first, end, [&](Expr column) {
      const std::vector<Variable> sums = zeros(tiling_.lanes);
      b_.loop(b_.index(0), b_.index(op_.depth.extent), tiling_.lanes, [&](Expr k) {
        const Expr x = b_.load(vector_, advance(matrix.left, k, size_));
        for (int i = 0; i < tiling_.lanes; ++i) {
          const Expr own = min(column + i, b_.index(columns_ - 1));
          const Expr place = advance(advance(matrix.right, own * stride, 1), k, size_);
          sums[i].set(dot(op_.multiply_add, x, b_.load(vector_, place), sums[i].get()));
        }
        // The columns further on, in order where they follow one another.
        const Expr ahead = advance(matrix.right, (column + kPrefetchedDots) * stride, 1);
        for (int64_t at = 0; at < size_ * tiling_.lanes * tiling_.lanes;
             at += runtime::kBufferAlignment)
          b_.prefetch(advance(advance(ahead, k, size_ * tiling_.lanes), at));
      });
      std::vector<Expr> parts;
      for (const Variable& sum : sums) parts.push_back(sum.get());
      parts = transposed(std::move(parts));
      for (size_t half = parts.size() / 2; half > 0; half /= 2)
        for (size_t i = 0; i < half; ++i) parts[i] = parts[i] + parts[i + half];
      return parts.front();
    });
  }

  void emit_streams(const Matrix& matrix, Expr first, Expr end) {
    const int64_t width = tiling_.width();
    const Expr depth = b_.index(op_.depth.extent);
    const Expr apart = quotient(end - first + (streams_ - 1), streams_);
    b_.loop(apart, [&](Expr turn) {
      const Expr lowest = first + select(backwards_, apart - 1 - turn, turn);
      b_.loop(b_.index(0), b_.index(streams_ * width), tiling_.lanes,
              [&](Expr i) { b_.store(advance(totals_, i, size_), b_.number(vector_, 0)); });
      std::vector<Stream> streams;
      for (int64_t stream = 0; stream < streams_; ++stream) {
        // A stream with no panel left reads the first one's again, from the cache.
        const Expr own = lowest + (apart * stream);
        const Expr panel = select(own < end, own, lowest);
        streams.push_back(
            {panel, advance(matrix.right, op_.packed ? panel * depth : panel, width * size_)});
      }
      b_.loop(b_.index(0), depth, tiling_.block_depth,
              [&](Expr k) { add_block(matrix, streams, k, min(k + tiling_.block_depth, depth)); });
      b_.loop(b_.index(streams_), [&](Expr stream) {
        const Expr panel = lowest + (apart * stream);
        const Expr own = advance(totals_, stream - panel, width * size_);
        b_.when(panel < end, [&] {
          finish(matrix, panel, panel + 1,
                 [&](Expr column) { return b_.load(vector_, advance(own, column, size_)); });
        });
      });
    });
  }

  void add_block(const Matrix& matrix, const std::vector<Stream>& streams, Expr begin, Expr end) {
    const int64_t vector_bytes = tiling_.lanes * size_;
    const Expr step =
        b_.index((op_.packed ? Dim(tiling_.width()) : op_.depth.right_stride) * size_);
    const std::vector<Variable> sums = zeros(streams_ * tiling_.vectors);
    b_.loop(begin, end, 1, [&](Expr k) {
      const Expr x = b_.load({vector_.scalar},
                             advance(matrix.left, k * b_.index(op_.depth.left_stride), size_));
      for (int64_t i = 0; i < std::ssize(sums); ++i) {
        const Expr place = advance(advance(streams[i / tiling_.vectors].start, k * step, 1),
                                   i % tiling_.vectors * vector_bytes);
        const Expr weights = b_.load(vector_, place);
        sums[i].set(op_.short_sums ? sums[i].get() + safe_products(x, weights)
                                   : dot(op_.multiply_add, x, weights, sums[i].get()));
      }
    });
    if (op_.short_sums) add_extra_steps_of(matrix, streams, begin, sums);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const Expr total = advance(totals_, i * vector_bytes);
      b_.store(total, sums[i].get() + b_.load(vector_, total));
    }
  }

  void add_extra_steps_of(const Matrix& matrix, const std::vector<Stream>& streams, Expr begin,
                          std::span<const Variable> sums) {
    const Expr row = advance(matrix.left, begin * b_.index(op_.depth.left_stride), size_);
    const Expr blocks = b_.index(ceil_divide(op_.depth.extent, Dim(tiling_.block_depth)));
    for (const Stream& stream : streams) {
      const Expr panel = (matrix.number * b_.index(panels_)) + stream.panel;
      add_extra_steps(op_, tiling_, (panel * blocks) + quotient(begin, tiling_.block_depth), {},
                      {&row, 1}, sums);
      sums = sums.subspan(tiling_.vectors);
    }
  }

  KernelBuilder& b_;
  const Fusion& fusion_;
  const Contraction& op_;
  const Tiling& tiling_;
  int64_t size_;
  loop::Type vector_;
  Dim columns_;  // Of one group.
  Dim panels_;
  int64_t streams_;
  Expr totals_;  // For each stream.
  Expr backwards_;
};

}  // namespace

bool suits_gemv(const Fusion& fusion, const Contraction& op, const Tiling& tiling) {
  const bool has_whole_panels =
      op.packed ||
      (op.right.strides.back() == 1 && fusion.extents.back() / op.groups % tiling.width() == 0);
  return !op.encoding && (has_whole_panels || is_dot_products(op, tiling.lanes)) &&
         std::all_of(op.rows.begin(), op.rows.end(),
                     [&](int axis) { return fusion.extents[axis].range().min <= 1; }) &&
         std::all_of(op.taps.begin(), op.taps.end(),
                     [](const DepthAxis& tap) { return tap.extent == 1 && !tap.bound; });
}

void emit_gemv(KernelBuilder& b, const Fusion& fusion, const Contraction& op,
               const Tiling& tiling) {
  GemvGenerator(b, fusion, op, tiling).emit();
}

}  // namespace onnxc::codegen::cpu
