#include "codegen/cpu/generators/block_matmul.h"

#include <fmt/core.h>

#include "base/support/checked.h"
#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/cpu/generators/map.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Opcode;
using loop::Scalar;
using loop::Variable;

constexpr int64_t kScaleOffset = kInt8Block;
constexpr int64_t kSumOffset = kInt8Block + 4;
constexpr int kLargestStep = 127;
constexpr int64_t kTilesPerTask = 16;
constexpr int64_t kPrefetchDistance = 2048;
constexpr int64_t kCacheLine = 64;

Axes row_axes(const Fusion& fusion) {
  Axes axes = kept_axes(fusion);
  axes.pop_back();
  return axes;
}

class BlockMatmulGenerator {
 public:
  BlockMatmulGenerator(const Fusion& fusion, const BlockMatmul& op, const Target& target)
      : fusion_(fusion),
        op_(op),
        panel_(block_matmul_panel(target)),
        height_(target.vector_registers / 4),
        blocks_(op.depth / kInt8Block),
        rows_(extent_of(fusion, row_axes(fusion))) {}

  GeneratedKernel generate() {
    const Dim panels = ceil_divide(fusion_.extents.back(), Dim(panel_.width()));
    const int64_t rows_per_task = kTilesPerTask * height_;
    parking_ = b_.reserve_scratch(height_ * panel_.width() * 4);
    b_.for_each_stretch(panels, kMaxExtent, [&](Expr task_row, Expr first, Expr end) {
      const Expr first_row = task_row * rows_per_task;
      const Expr end_row = min(first_row + rows_per_task, b_.index(rows_));
      b_.loop(first, end, 1, [&](Expr panel) {
        b_.loop(first_row, end_row, height_,
                [&](Expr row) { emit_tile(panel, row, min(end_row - row, height_)); });
      });
    });
    return b_.finish(fmt::format("block-matmul {}x{}", height_, panel_.width()),
                     ceil_divide(rows_, Dim(rows_per_task)) * panels,
                     product(fusion_.extents) * op_.depth * 2);
  }

 private:
  void emit_tile(Expr panel, Expr first_row, Expr height) {
    b_.when(
        is_equal(height, 1), [&] { park_sums(panel, {first_row}); },
        [&] {
          std::vector<Expr> rows;  // A lower tile repeats its last row.
          for (int row = 0; row < height_; ++row) rows.push_back(first_row + min(row, height - 1));
          park_sums(panel, rows);
        });
    const Dim columns = fusion_.extents.back();
    const Expr first = panel * panel_.width();
    const Axes column_axis = {static_cast<int>(fusion_.extents.size()) - 1};
    b_.loop(height, [&](Expr row) {
      for_each_vector(first, min(first + panel_.width(), b_.index(columns)), columns, panel_.lanes,
                      [&](Expr column, Lanes lanes) {
                        Point point(fusion_,
                                    {{row_axes(fusion_), first_row + row}, {column_axis, column}},
                                    lanes);
                        point.define_anchor(
                            b_.load({Scalar::F32, panel_.lanes},
                                    advance(parking_, (row * panel_.width()) - first + column, 4)));
                        point.store_all();
                      });
    });
  }

  void park_sums(Expr panel, const std::vector<Expr>& rows) {
    const int64_t group_bytes = op_.encoding.group_bytes() * panel_.width();
    std::vector<Variable> totals;
    for (size_t i = 0; i < rows.size() * panel_.vectors; ++i)
      totals.emplace_back(b_.number({Scalar::F32, panel_.lanes}, 0));
    const Variable right(advance(b_.buffer(op_.right_buffer), panel, blocks_ * group_bytes));
    b_.loop(b_.index(0), b_.index(blocks_ * kInt8BlockBytes), kInt8BlockBytes, [&](Expr block) {
      std::vector<Expr> left;
      for (const Expr row : rows)
        left.push_back(
            advance(advance(b_.buffer(op_.left_buffer), row, blocks_ * kInt8BlockBytes), block, 1));
      const EncodedGroup group = {op_.encoding, panel_, right.get()};
      if (rows.size() == 1) {  // Only then is memory the limit.
        for (int64_t line = 0; line < group_bytes; line += kCacheLine)
          b_.prefetch(advance(group.start, kPrefetchDistance + line));
      }
      add_block(group, left, totals);
      right.set(advance(group.start, group_bytes));
    });
    for (size_t i = 0; i < totals.size(); ++i)
      b_.store(advance(parking_, static_cast<int64_t>(i) * panel_.lanes * 4), totals[i].get());
  }

  void add_block(const EncodedGroup& group, const std::vector<Expr>& left,
                 const std::vector<Variable>& totals) {
    const auto vectors = static_cast<size_t>(panel_.vectors);
    std::vector<Variable> sums;
    for (size_t i = 0; i < totals.size(); ++i)
      sums.emplace_back(b_.integer({Scalar::I32, panel_.lanes}, 0));
    const auto add_word = [&](Expr word) {
      for (const int64_t step : {0, 4}) {
        std::vector<Expr> nibbles(vectors);
        for (int v = 0; v < panel_.vectors; ++v)
          nibbles[v] = (group.words(word, v) >> op_.encoding.shift_of(step)) & 0x0f0f0f0f;
        auto sum = sums.begin();
        for (const Expr row : left) {
          const Expr bytes = b_.load({Scalar::I32}, advance(advance(row, word, 8), step));
          for (const Expr column : nibbles) {
            sum->set(dot(Opcode::DotNibbles, column, bytes, sum->get()));
            ++sum;
          }
        }
      }
    };
    // Unrolled, a whole tile would spill.
    if (left.size() > 1) b_.loop(b_.index(kInt8Block / 8), add_word);
    for (int64_t word = 0; left.size() == 1 && word < kInt8Block / 8; ++word)
      add_word(b_.index(word));
    for (size_t row = 0; row < left.size(); ++row) {
      const Expr scale = b_.load({Scalar::F32}, advance(left[row], kScaleOffset));
      const Expr negated_sum = b_.load({Scalar::F32}, advance(left[row], kSumOffset));
      for (int v = 0; v < panel_.vectors; ++v) {
        const size_t cell = (row * vectors) + v;
        const Expr products = convert(apply(Opcode::SettleShortSum, sums[cell].get()), Scalar::F32);
        const Expr adjusted =
            multiply_add(products, scale, splat(negated_sum, panel_.lanes) * group.zero(v));
        totals[cell].set(multiply_add(adjusted, group.scale(v), totals[cell].get()));
      }
    }
  }

  const Fusion& fusion_;
  const BlockMatmul& op_;
  PanelShape panel_;
  int height_;
  int64_t blocks_;
  Dim rows_;
  KernelBuilder b_;
  Expr parking_;
};

}  // namespace

bool suits_block_matmul(const WeightEncoding& encoding) {
  return encoding.stored == DType::U4 && encoding.group == kInt8Block;
}

PanelShape block_matmul_panel(const Target& target) { return {2, target.vector_bytes / 4}; }

GeneratedKernel generate_block_matmul(const Fusion& fusion, const BlockMatmul& op,
                                      const Target& target) {
  return BlockMatmulGenerator(fusion, op, target).generate();
}

GeneratedKernel generate_block_rounding(const Fusion& fusion, int buffer, bool dequantise) {
  const Axes rows = row_axes(fusion);
  const Axes depth_axis = {static_cast<int>(rows.size())};
  const Dim blocks = fusion.extents.back() / kInt8Block;
  KernelBuilder b;
  b.loop(b.task_begin(), b.task_end(), 1, [&](Expr row) {
    b.loop(b.index(blocks), [&](Expr block) {
      const Expr x = splat(
          Point(fusion, {{rows, row}, {depth_axis, block * kInt8Block}}, {kInt8Block}).value(0),
          kInt8Block);
      // As integers, magnitudes keep their order and a NaN is the largest.
      const Expr largest = bitcast(
          fold_lanes(bitcast(abs(x), Scalar::I32), [](Expr p, Expr q) { return max(p, q); }),
          Scalar::F32);
      const Expr scale = largest / kLargestStep;
      const Expr rounded = apply(
          Opcode::Round, x * select(0x1p-120 < largest, kLargestStep / largest, like(largest, 0)));
      const Expr to = advance(b.buffer(buffer), (row * b.index(blocks)) + block,
                              dequantise ? kInt8Block * int64_t{sizeof(float)} : kInt8BlockBytes);
      if (dequantise) return b.store(to, rounded * scale);
      b.store(to, convert(convert(rounded, Scalar::I32), Scalar::I8));
      b.store(advance(to, kScaleOffset), scale);
      b.store(advance(to, kSumOffset),
              -scale * fold_lanes(rounded, [](Expr p, Expr q) { return p + q; }));
    });
  });
  return b.finish("round-blocks", extent_of(fusion, rows), product(fusion.extents) * 4);
}

}  // namespace onnxc::codegen::cpu
