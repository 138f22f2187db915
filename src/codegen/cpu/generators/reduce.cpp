#include <algorithm>
#include <functional>
#include <map>
#include <vector>

#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/cpu/generators/map.h"
#include "codegen/cpu/generators/row_passes.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Scalar;
using loop::Variable;

// An f32 lane adds no more terms than this before its sum moves on to a double.
constexpr int64_t kTermsPerBlock = 256;
// A fusion that costs less has registers to spare.
constexpr int kLightCost = 20;

bool reduces_innermost(const Fusion& fusion) {
  int axis = static_cast<int>(fusion.extents.size()) - 1;
  while (axis >= 0 && fusion.extents[axis] == 1) --axis;
  return axis < 0 || std::count(fusion.reduced.begin(), fusion.reduced.end(), axis) != 0;
}

// Several registers act as one vector, which hides the latency of the additions.
int choose_lanes(const Fusion& fusion, const Target& target, Dim length) {
  const int native = native_lanes(fusion, target);
  const bool light = cost_of(fusion) < kLightCost;
  if (light && length % (4 * native) == 0) return 4 * native;
  if (has_long_chain(fusion) && length.is_constant()) return chained_lanes(length, native);
  return lanes_for(length, light || length.range().max >= 8 * native ? 2 * native : native);
}

Combiner combiner_of(const Term& term) { return std::get<Reduce>(term.operation).combiner; }

// Vectors run either along the reduced axes, one row in each task, or across a vector of rows.
class ReduceGenerator {
 public:
  ReduceGenerator(const Fusion& fusion, const Target& target)
      : fusion_(fusion),
        along_(reduces_innermost(fusion)),
        kept_(along_ ? SplitAxes{kept_axes(fusion), {}}
                     : split_inner_run(fusion, kept_axes(fusion))),
        reduced_(along_ ? split_inner_run(fusion, fusion.reduced) : SplitAxes{{}, fusion.reduced}),
        length_(extent_of(fusion, reduced_.inner)),
        lanes_(choose_lanes(fusion, target, along_ ? length_ : extent_of(fusion, kept_.inner))),
        passes_(plan_row_passes(fusion, along_)) {}

  GeneratedKernel generate() {
    const Dim columns = extent_of(fusion_, kept_.inner);
    const int step = along_ ? 1 : lanes_;
    const Dim vectors = ceil_divide(columns, Dim(step));
    reserve_kept_terms();
    b_.for_each_stretch(vectors, kMaxExtent, [&](Expr row, Expr first, Expr end) {
      for_each_vector(first * step, min(end * step, b_.index(columns)), columns, step,
                      [&](Expr column, Lanes lanes) {
                        emit_row({{kept_.outer, row}, {kept_.inner, column}, lanes});
                      });
    });
    return b_.finish(along_ ? "reduce rows" : "reduce columns",
                     extent_of(fusion_, kept_.outer) * vectors,
                     product(fusion_.extents) * cost_of(fusion_));
  }

 private:
  struct Row {
    Coordinate outer;
    Coordinate inner;
    Lanes lanes;
    std::map<TermId, Expr> totals;
  };
  using Visit = std::function<void(Point&, const Lanes&)>;

  // None if they would be empty: an empty tensor may ask for any number of them.
  Dim sweeps_per_row() const {
    return reduced_.outer.empty() ? 1 : extent_of(fusion_, reduced_.outer) * min(length_, 1);
  }

  Dim padded_length() const { return ceil_divide(length_, Dim(lanes_)) * lanes_; }

  void reserve_kept_terms() {
    for (const RowPass& pass : passes_) {
      for (const TermId id : pass.keeps) {
        const int64_t bytes = bit_width(register_scalar(fusion_.terms[id].dtype)) / 8;
        scratch_[id] =
            b_.reserve_scratch(extent_of(fusion_, reduced_.outer) * padded_length() * bytes);
      }
    }
  }

  void emit_row(Row row) {
    for (const RowPass& pass : passes_) {
      if (!pass.reductions.empty()) {
        emit_reductions(row, pass);
        continue;
      }
      b_.loop(b_.index(sweeps_per_row()), [&](Expr outer) {
        sweep(row, pass, outer, b_.index(0), b_.index(length_), [&](Point& point, const Lanes&) {
          for (const Store& store : fusion_.stores)
            if (varies_in_row(fusion_, store.access)) point.store(store);
        });
      });
    }
    for (const Store& store : fusion_.stores)
      if (!varies_in_row(fusion_, store.access))
        point_at(row, {row.outer, row.inner}, row.lanes).store(store);
  }

  Point point_at(const Row& row, std::vector<Coordinate> coordinates, Lanes lanes) const {
    Point point(fusion_, std::move(coordinates), lanes);
    for (const auto& [id, total] : row.totals) point.define(id, total);
    return point;
  }

  // Visits [begin, end) of the inner reduced axes.
  void sweep(const Row& row, const RowPass& pass, Expr outer, Expr begin, Expr end,
             const Visit& visit) {
    if (!along_) {
      b_.loop(begin, end, 1, [&](Expr position) {
        Point point = point_at(row, {row.outer, {reduced_.inner, position}, row.inner}, row.lanes);
        visit(point, {lanes_});
      });
      return;
    }
    for_each_vector(begin, end, length_, lanes_, [&](Expr position, Lanes lanes) {
      Point point =
          point_at(row, {row.outer, {reduced_.outer, outer}, {reduced_.inner, position}}, lanes);
      const auto scalar_of = [&](TermId id) { return register_scalar(fusion_.terms[id].dtype); };
      const auto slot_of = [&](TermId id) {
        return advance(scratch_.at(id), (outer * b_.index(padded_length())) + position,
                       bit_width(scalar_of(id)) / 8);
      };
      for (const TermId id : pass.reads)
        point.define(id, b_.load({scalar_of(id), lanes_}, slot_of(id)));
      for (const TermId id : pass.keeps) b_.store(slot_of(id), splat(point.value(id), lanes_));
      visit(point, lanes);
    });
  }

  // One result for each of the pass's reductions. Only the first looks out for NaN: if there is a
  // second, the two are the extremes of one term.
  std::vector<Expr> reduce_block(const Row& row, const RowPass& pass, Expr outer, Expr begin,
                                 Expr end) {
    const Term& first = fusion_.terms[pass.reductions.front()];
    const auto combiner = [&](size_t i) { return combiner_of(fusion_.terms[pass.reductions[i]]); };
    const auto identity = [&](size_t i) { return emit_identity(b_, combiner(i), first.dtype); };
    const auto combine = [&](size_t i, Expr a, Expr b) {
      if (i == 0) return emit_combine(combiner(i), a, b, first.dtype);
      return combiner(i) == Combiner::Min ? min(a, b) : max(a, b);
    };
    std::vector<Variable> blocks;
    for (size_t i = 0; i < pass.reductions.size(); ++i)
      blocks.emplace_back(splat(identity(i), lanes_));
    sweep(row, pass, outer, begin, end, [&](Point& point, const Lanes& lanes) {
      const Expr next = point.value(first.operands[0]);
      for (size_t i = 0; i < blocks.size(); ++i)
        blocks[i].set(combine(i, blocks[i].get(),
                              lanes.active ? select(lanes.mask(), next, identity(i)) : next));
    });
    std::vector<Expr> results;
    for (size_t i = 0; i < blocks.size(); ++i) {
      Expr result = blocks[i].get();
      if (along_) result = fold_lanes(result, std::bind_front(combine, i));
      results.push_back(i == 0 ? result
                               : select(is_not_equal(results[0], results[0]), results[0], result));
    }
    return results;
  }

  void emit_reductions(Row& row, const RowPass& pass) {
    const int64_t block_length = kTermsPerBlock * (along_ ? lanes_ : 1);
    const Expr length = b_.index(length_);
    if (reduced_.outer.empty() && length_.range().max <= block_length) {
      const std::vector<Expr> results = reduce_block(row, pass, b_.index(0), b_.index(0), length);
      for (size_t i = 0; i < results.size(); ++i) row.totals[pass.reductions[i]] = results[i];
      return;
    }
    const Term& first = fusion_.terms[pass.reductions.front()];
    const Scalar scalar = register_scalar(first.dtype);
    const bool widen = combiner_of(first) == Combiner::Add && is_float(first.dtype);
    const Scalar wide = widen ? Scalar::F64 : scalar;
    std::vector<Variable> totals;
    for (const TermId id : pass.reductions) {
      const Expr identity = emit_identity(b_, combiner_of(fusion_.terms[id]), first.dtype);
      totals.emplace_back(splat(convert(identity, wide), along_ ? 1 : lanes_));
    }
    b_.loop(b_.index(sweeps_per_row()), [&](Expr outer) {
      b_.loop(b_.index(0), length, block_length, [&](Expr begin) {
        const std::vector<Expr> blocks =
            reduce_block(row, pass, outer, begin, min(begin + block_length, length));
        for (size_t i = 0; i < blocks.size(); ++i)
          totals[i].set(emit_combine(combiner_of(fusion_.terms[pass.reductions[i]]),
                                     totals[i].get(), convert(blocks[i], wide), first.dtype));
      });
    });
    for (size_t i = 0; i < totals.size(); ++i)
      row.totals[pass.reductions[i]] = convert(totals[i].get(), scalar);
  }

  const Fusion& fusion_;
  bool along_;
  SplitAxes kept_;
  SplitAxes reduced_;
  Dim length_;
  int lanes_;
  std::vector<RowPass> passes_;
  KernelBuilder b_;
  std::map<TermId, Expr> scratch_;
};

}  // namespace

GeneratedKernel generate_reduce(const Fusion& fusion, const Target& target) {
  return ReduceGenerator(fusion, target).generate();
}

}  // namespace onnxc::codegen::cpu
