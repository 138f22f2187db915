#include "codegen/gpu/generators/contraction.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/fusion/elementwise.h"
#include "codegen/gpu/generators/tile_epilogue.h"
#include "codegen/gpu/generators/tile_loader.h"
#include "codegen/gpu/generators/warp_product.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::Scalar;
using loop::Variable;

// Blocks go down this many tiles before they go across, so that those which run together share
// both operands in the second-level cache.
constexpr int kBand = 8;
// The epilogue's lanes stay constants.
constexpr int64_t kLeastParameter = 16;

class ContractionKernel {
 public:
  ContractionKernel(const Fusion& fusion, const Contraction& op, const Tiling& tiling,
                    const Gpu& gpu)
      : fusion_(fusion),
        op_(op),
        tiling_(tiling),
        sizes_(fusion, op),
        b_(gpu, sizes_.tiles(tiling.rows, tiling.columns) * tiling.parts, tiling.threads(),
           tiling.resident_blocks),
        product_(b_, op, tiling),
        step_(tiling.step_bytes / static_cast<int>(element_bytes(op.left.dtype))) {
    b_.take_as_parameters(kLeastParameter);
    memory_ = b_.reserve_shared(shared_bytes(op, tiling));
  }

  GeneratedKernel generate(int partial_sums_buffer) {
    find_tile();
    find_depth();
    if (tiling_.multiplier == Multiplier::SplitTf32) {
      // Infinities, NaN and huge values do not split, so a block that met any starts again.
      b_.loop_by(b_.i32(0), b_.i32(2), [&](Expr attempt) {
        product_.clear();
        sum_products(is_equal(attempt, 1));
        return select(any_sum_is_vast(), attempt + 1, b_.i32(2));
      });
    } else {
      sum_products({});
    }
    if (!tiling_.joins_parts) {
      finish();
    } else {
      const Expr is_complete = only_where(1 < parts_, b_.integer({Scalar::Bit}, 1), [&] {
        return join_parts(b_.buffer(partial_sums_buffer));
      });
      b_.when(is_complete, [&] { finish(); });
    }
    return b_.finish(fmt::format("{}x{}", tiling_.rows, tiling_.columns),
                     2 * sizes_.matrices * sizes_.rows * sizes_.columns * sizes_.depth);
  }

 private:
  void find_tile() {
    const Expr block = b_.block();
    const auto size = [&](Dim dim) { return b_.parameter_as(block.scalar(), dim); };
    parts_ = tiling_.joins_parts ? size(tiling_.parts) : like(block, 1);
    tile_ = quotient(block, parts_);
    part_ = remainder(block, parts_);

    const Expr down = size(ceil_divide(sizes_.rows, Dim(tiling_.rows)));
    const Expr across = size(ceil_divide(sizes_.columns, Dim(tiling_.columns)));
    const Expr matrix = sizes_.matrices == 1 ? like(block, 0) : quotient(tile_, down * across);
    const Expr in_matrix = tile_ - (matrix * down * across);
    const Expr top = quotient(in_matrix, across * kBand) * kBand;
    const Expr in_band = in_matrix - (top * across);
    const Expr height = min(down - top, kBand);
    const Expr row = convert(top + remainder(in_band, height), index_type(sizes_.rows));
    const Expr column = convert(quotient(in_band, height), index_type(fusion_.extents.back()));
    place_ = {matrix, row * tiling_.rows, column * tiling_.columns};
  }

  void find_depth() {
    const Scalar type = index_type(2 * op_.depth);  // Parts are rounded up.
    end_ = b_.parameter_as(type, op_.depth);
    begin_ = like(end_, 0);
    if (!tiling_.joins_parts) return;
    const Expr each = b_.parameter_as(type, ceil_divide(op_.depth, tiling_.parts * step_) * step_);
    begin_ = convert(part_, type) * each;
    end_ = min(begin_ + each, end_);
  }

  Stage stage_at(Expr offset) const {
    const Expr start = advance(memory_, offset, 1);
    return {tile_of(op_.left, tiling_, tiling_.rows, start),
            tile_of(op_.right, tiling_, tiling_.columns,
                    advance(start, int64_t{tiling_.rows} * tiling_.step_bytes))};
  }

  // Leaves the shared memory free.
  void sum_products(Expr is_careful) {
    TileLoader left(b_, op_.left, tiling_,
                    {place_.matrix, place_.first_row, tiling_.rows, begin_, end_});
    TileLoader right(b_, op_.right, tiling_,
                     {place_.matrix, place_.first_column, tiling_.columns, begin_, end_});
    const auto copy_step = [&](Expr offset) {
      const Stage stage = stage_at(offset);
      left.copy_step(stage.left);
      right.copy_step(stage.right);
      commit_copies(b_);
    };
    const auto wait_for = [&](Expr offset) {
      wait_for_copies(b_, tiling_.stages - 2);
      barrier(b_);
      return stage_at(offset);
    };

    const int last = (tiling_.stages - 1) * tiling_.stage_bytes();
    b_.loop(b_.i32(0), b_.i32(last), tiling_.stage_bytes(), copy_step);
    const Variable current(b_.i32(0));
    const Variable used_up(b_.i32(last));
    product_.begin(wait_for(b_.i32(0)));
    std::vector<Variable> totals;
    if (tiling_.steps_in_a_sum != 0)
      for (const Variable& sum : product_.sums()) totals.emplace_back(sum.get());

    b_.loop(begin_, end_, step_, [&](Expr position) {
      const Expr offset = current.get();
      const Expr next = select(is_equal(offset, last), b_.i32(0), offset + tiling_.stage_bytes());
      copy_step(used_up.get());
      product_.multiply(stage_at(offset), [&] { return wait_for(next); }, is_careful);
      used_up.set(offset);
      current.set(next);
      if (totals.empty()) return;
      b_.when(is_equal((position + step_) & ((tiling_.steps_in_a_sum * step_) - 1), 0), [&] {
        add(product_.sums(), totals);
        product_.clear();
      });
    });
    if (!totals.empty()) add(totals, product_.sums());
    wait_for_copies(b_, 0);
    barrier(b_);
  }

  static void add(const std::vector<Variable>& from, const std::vector<Variable>& to) {
    for (size_t i = 0; i < from.size(); ++i) to[i].set(to[i].get() + from[i].get());
  }

  // In the whole block. NaN counts.
  Expr any_sum_is_vast() {
    const auto plus = [](Expr a, Expr b) { return a + b; };
    Expr size = b_.number({Scalar::F32, WarpProduct::kLanes}, 0);
    for (const Variable& sum : product_.sums()) size = size + abs(sum.get());
    size = reduce_lanes(fold_lanes(size, plus), kWarpSize, plus);
    b_.when(is_equal(b_.lane(), 0),
            [&] { b_.store(advance(memory_, b_.warp(), sizeof(float)), size); });
    barrier(b_);
    size = fold_lanes(b_.load({Scalar::F32, b_.threads() / kWarpSize}, memory_), plus);
    barrier(b_);
    return ~(size < kLargestSplitSum);
  }

  // True in the block that now has the sums of all parts.
  Expr join_parts(Expr buffer) {
    const std::vector<Variable>& sums = product_.sums();
    const loop::Type type = {register_scalar(op_.dtype), WarpProduct::kLanes};
    const int64_t sum_bytes = type.lanes * element_bytes(op_.dtype);
    const Expr tile = convert(tile_, Scalar::I32);  // They are few.
    const Expr parts = convert(parts_, Scalar::I32);
    const auto place = [&](Expr part, int64_t i) {
      const Expr first =
          (((tile * parts) + part) * (std::ssize(sums) * b_.threads())) + b_.thread();
      return advance(advance(buffer, first, sum_bytes), i * b_.threads() * sum_bytes);
    };
    for (int64_t i = 0; i < std::ssize(sums); ++i)
      b_.store(place(convert(part_, Scalar::I32), i), sums[i].get());
    const Expr is_last = b_.is_last_to_arrive(tile, parts);
    b_.when(is_last, [&] {
      product_.clear();
      b_.loop(parts, [&](Expr part) {
        for (int64_t i = 0; i < std::ssize(sums); ++i)
          sums[i].set(sums[i].get() + b_.load(type, place(part, i)));
      });
    });
    return is_last;
  }

  void finish() {
    product_.store_sums(memory_);
    barrier(b_);
    finish_tile(b_, fusion_, op_, tiling_, place_, memory_);
  }

  const Fusion& fusion_;
  const Contraction& op_;
  const Tiling& tiling_;
  ContractionSizes sizes_;
  KernelBuilder b_;
  WarpProduct product_;
  int step_;     // In elements.
  Expr memory_;  // The stages, and afterwards the sums.
  Expr tile_, part_, parts_;
  TilePlace place_;
  Expr begin_, end_;  // Of the block's part of the depth.
};

}  // namespace

ContractionSizes::ContractionSizes(const Fusion& fusion, const Contraction& op)
    : matrices(extent_of(fusion, op.batch) * op.groups),
      rows(extent_of(fusion, op.rows)),
      columns(fusion.extents.back() / op.groups),
      depth(op.depth) {}

Dim ContractionSizes::tiles(int tile_rows, int tile_columns) const {
  return matrices * ceil_divide(rows, Dim(tile_rows)) * ceil_divide(columns, Dim(tile_columns));
}

int Tiling::threads() const { return rows / warp_rows * (columns / warp_columns) * kWarpSize; }

int64_t shared_bytes(const Contraction& op, const Tiling& tiling) {
  return std::max<int64_t>(tiling.stages * tiling.stage_bytes(),
                           tiling.rows * sums_pitch(tiling) * element_bytes(op.dtype));
}

GeneratedKernel generate_contraction(const Fusion& fusion, const Contraction& op,
                                     const Tiling& tiling, int partial_sums_buffer,
                                     const Gpu& gpu) {
  return ContractionKernel(fusion, op, tiling, gpu).generate(partial_sums_buffer);
}

}  // namespace onnxc::codegen::gpu
