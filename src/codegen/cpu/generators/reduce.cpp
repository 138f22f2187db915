#include <algorithm>
#include <functional>
#include <map>

#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/cpu/generators/map.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Scalar;
using loop::Variable;

// An f32 lane adds no more terms than this before its sum moves on to a double.
constexpr int64_t kTermsPerBlock = 256;
// A term that costs this much is kept in scratch from one pass over a row to the next.
constexpr int kWorthKeeping = 10;

bool reduces_innermost(const Fusion& fusion) {
  int axis = static_cast<int>(fusion.extents.size()) - 1;
  while (axis >= 0 && fusion.extents[axis] == 1) --axis;
  return axis < 0 || std::count(fusion.reduced.begin(), fusion.reduced.end(), axis) != 0;
}

// Several registers act as one vector, which hides the latency of the additions.
int choose_lanes(const Fusion& fusion, const Target& target, Dim length) {
  const int native = native_lanes(fusion, target);
  const bool light = cost_of(fusion) < 2 * kWorthKeeping;
  if (light && length % (4 * native) == 0) return 4 * native;
  if (has_long_chain(fusion) && length.is_constant()) return chained_lanes(length, native);
  return lanes_for(length, light || length.range().max >= 8 * native ? 2 * native : native);
}

// The terms that a pass over the row computes on its way to `root`.
std::vector<bool> terms_of_pass(const Fusion& fusion, TermId root) {
  std::vector<bool> needed(fusion.terms.size());
  needed[root] = true;
  for (TermId id = root; id >= 0; --id) {
    if (!needed[id] || fusion.terms[id].kind == Term::Kind::Reduction) continue;
    for (const TermId operand : fusion.terms[id].operands) needed[operand] = true;
  }
  return needed;
}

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
        lanes_(choose_lanes(fusion, target, along_ ? length_ : extent_of(fusion, kept_.inner))) {}

  GeneratedKernel generate() {
    const Dim columns = extent_of(fusion_, kept_.inner);
    const int step = along_ ? 1 : lanes_;
    const Dim vectors = ceil_divide(columns, Dim(step));
    if (along_) reserve_kept_terms();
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
    std::vector<TermId> in_scratch;
  };
  using Visit = std::function<void(Point&, const Lanes&)>;

  bool varies_in_row(const Store& store) const {
    return std::any_of(fusion_.reduced.begin(), fusion_.reduced.end(),
                       [&](int axis) { return store.access.strides[axis] != 0; });
  }

  // None if they would be empty: an empty tensor may ask for any number of them.
  Dim sweeps_per_row() const {
    return reduced_.outer.empty() ? 1 : extent_of(fusion_, reduced_.outer) * min(length_, 1);
  }

  Dim padded_length() const { return ceil_divide(length_, Dim(lanes_)) * lanes_; }

  void reserve_kept_terms() {
    std::vector<int> passes(fusion_.terms.size());
    const auto count_pass = [&](TermId root) {
      const std::vector<bool> needed = terms_of_pass(fusion_, root);
      for (size_t id = 0; id < passes.size(); ++id) passes[id] += needed[id] ? 1 : 0;
    };
    for (const Term& term : fusion_.terms)
      if (term.kind == Term::Kind::Reduction) count_pass(term.operands[0]);
    for (const Store& store : fusion_.stores)
      if (varies_in_row(store)) count_pass(store.term);
    for (TermId id = 0; id < std::ssize(passes); ++id) {
      const Term& term = fusion_.terms[id];
      if (passes[id] > 1 && cost_of(term) >= kWorthKeeping && is_float(term.dtype)) {
        const int64_t bytes = bit_width(register_scalar(term.dtype)) / 8;
        scratch_[id] =
            b_.reserve_scratch(extent_of(fusion_, reduced_.outer) * padded_length() * bytes);
      }
    }
  }

  void emit_row(Row row) {
    for (TermId id = 0; id < std::ssize(fusion_.terms); ++id)
      if (fusion_.terms[id].kind == Term::Kind::Reduction)
        row.totals[id] = emit_reduction(row, fusion_.terms[id]);
    for (const Store& store : fusion_.stores) {
      if (varies_in_row(store)) {
        b_.loop(b_.index(sweeps_per_row()), [&](Expr outer) {
          sweep(row, store.term, outer, b_.index(0), b_.index(length_),
                [&](Point& point, const Lanes&) { point.store(store); });
        });
      } else {
        point_at(row, {row.outer, row.inner}, row.lanes).store(store);
      }
    }
  }

  Point point_at(const Row& row, std::vector<Coordinate> coordinates, Lanes lanes) const {
    Point point(fusion_, std::move(coordinates), lanes);
    for (const auto& [id, total] : row.totals) point.define(id, total);
    return point;
  }

  // Visits [begin, end) of the inner reduced axes.
  void sweep(const Row& row, TermId root, Expr outer, Expr begin, Expr end, const Visit& visit) {
    if (!along_) {
      b_.loop(begin, end, 1, [&](Expr position) {
        Point point = point_at(row, {row.outer, {reduced_.inner, position}, row.inner}, row.lanes);
        visit(point, {lanes_});
      });
      return;
    }
    const std::vector<bool> needed = terms_of_pass(fusion_, root);
    for_each_vector(begin, end, length_, lanes_, [&](Expr position, Lanes lanes) {
      Point point =
          point_at(row, {row.outer, {reduced_.outer, outer}, {reduced_.inner, position}}, lanes);
      for (const auto& [id, start] : scratch_) {
        if (!needed[id]) continue;
        const Scalar scalar = register_scalar(fusion_.terms[id].dtype);
        const Expr slot =
            advance(start, (outer * b_.index(padded_length())) + position, bit_width(scalar) / 8);
        if (std::count(row.in_scratch.begin(), row.in_scratch.end(), id) != 0) {
          point.define(id, b_.load({scalar, lanes_}, slot));
        } else {
          b_.store(slot, splat(point.value(id), lanes_));
        }
      }
      visit(point, lanes);
    });
  }

  Expr emit_reduction(Row& row, const Term& term) {
    const Combiner combiner = std::get<Reduce>(term.operation).combiner;
    const TermId operand = term.operands[0];
    const auto combine = [&](Expr a, Expr b) { return emit_combine(combiner, a, b, term.dtype); };
    const Expr identity = emit_identity(b_, combiner, term.dtype);
    const auto reduce_block = [&](Expr outer, Expr begin, Expr end) {
      const Variable block(splat(identity, lanes_));
      sweep(row, operand, outer, begin, end, [&](Point& point, const Lanes& lanes) {
        const Expr next = point.value(operand);
        block.set(combine(block.get(), lanes.active ? select(lanes.mask(), next, identity) : next));
      });
      return along_ ? fold_lanes(block.get(), combine) : block.get();
    };

    const int64_t block_length = kTermsPerBlock * (along_ ? lanes_ : 1);
    const Expr length = b_.index(length_);
    Expr result;
    if (reduced_.outer.empty() && length_.range().max <= block_length) {
      result = reduce_block(b_.index(0), b_.index(0), length);
    } else {
      const bool widen = combiner == Combiner::Add && is_float(term.dtype);
      const Scalar wide = widen ? Scalar::F64 : identity.scalar();
      const Variable total(splat(convert(identity, wide), along_ ? 1 : lanes_));
      b_.loop(b_.index(sweeps_per_row()), [&](Expr outer) {
        b_.loop(b_.index(0), length, block_length, [&](Expr begin) {
          const Expr block = reduce_block(outer, begin, min(begin + block_length, length));
          total.set(combine(total.get(), convert(block, wide)));
        });
      });
      result = convert(total.get(), identity.scalar());
    }
    const std::vector<bool> needed = terms_of_pass(fusion_, operand);
    for (const auto& [id, start] : scratch_)
      if (needed[id]) row.in_scratch.push_back(id);
    return result;
  }

  const Fusion& fusion_;
  bool along_;
  SplitAxes kept_;
  SplitAxes reduced_;
  Dim length_;
  int lanes_;
  KernelBuilder b_;
  std::map<TermId, Expr> scratch_;
};

}  // namespace

GeneratedKernel generate_reduce(const Fusion& fusion, const Target& target) {
  return ReduceGenerator(fusion, target).generate();
}

}  // namespace onnxc::codegen::cpu
