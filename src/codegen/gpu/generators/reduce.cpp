#include "codegen/gpu/generators/reduce.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <map>
#include <span>
#include <utility>

#include "codegen/fusion/elementwise.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::Scalar;
using loop::Variable;

// What a thread may spend on holding its part of a line.
constexpr int64_t kMostHeldTurns = 8;
constexpr int64_t kMostHeldRegisters = 64;
constexpr int64_t kMostHeldInstructions = 1536;
constexpr int kElementsInFlight = 4;
// An f32 sum takes no more steps than this before it moves on to a double.
constexpr int64_t kStepsPerBlock = 64;
constexpr int kWorthCompensating = 8;  // Terms of a sum.

bool varies_in_line(const Fusion& fusion, const Access& access) {
  return !access.strides.empty() &&
         std::ranges::any_of(fusion.reduced, [&](int axis) { return access.strides[axis] != 0; });
}

// The most registers that a point needs for what one pass over the line leaves to a later one.
int registers_between_passes(const Fusion& fusion) {
  std::vector<TermId> roots;
  std::vector<bool> varies;
  for (const Term& term : fusion.terms) {
    if (term.kind == Term::Kind::Reduction) roots.push_back(term.operands[0]);
    varies.push_back(term.kind != Term::Kind::Reduction &&
                     (varies_in_line(fusion, term.access) ||
                      std::ranges::any_of(term.operands, [&](TermId id) { return varies[id]; })));
  }
  for (const Store& store : fusion.stores) roots.push_back(store.term);

  std::vector<int> known_until(fusion.terms.size(), -1);
  std::vector<int> registers(roots.size());  // At the end of each pass.
  for (int pass = 0; pass < std::ssize(roots); ++pass) {
    for (std::vector<TermId> work = {roots[pass]}; !work.empty();) {
      const Term& term = fusion.terms[work.back()];
      const bool is_held = varies[work.back()];
      const int since = std::exchange(known_until[work.back()], pass);
      work.pop_back();
      if (!is_held) continue;
      if (since < 0) work.insert(work.end(), term.operands.begin(), term.operands.end());
      for (int crossed = since; since >= 0 && crossed < pass; ++crossed)
        registers[crossed] += bit_width(term.dtype) > 32 ? 2 : 1;
    }
  }
  return std::ranges::max(registers);
}

bool fits_in_registers(const Fusion& fusion, const Teams& teams) {
  if (!teams.items.is_constant() || teams.segments != 1) return false;
  const int64_t turns = teams.turns().constant();
  return turns <= 1 ||
         (turns <= kMostHeldTurns &&
          turns * teams.lanes * cost_of(fusion) <= kMostHeldInstructions &&
          turns * teams.lanes * registers_between_passes(fusion) <= kMostHeldRegisters);
}

// The sum of floats as a double. Most cards have a 64th of their rate in f64, so it is found in
// f32, together with what each addition rounds away.
Expr compensated_sum(std::span<const Expr> terms) {
  const auto in_doubles = [](std::span<const Expr> parts) {
    Expr sum = convert(parts.front(), Scalar::F64);
    for (const Expr part : parts.subspan(1)) sum = sum + convert(part, Scalar::F64);
    return sum;
  };
  if (terms.size() < kWorthCompensating) return in_doubles(terms);
  Expr sum = terms.front();
  Expr lost = like(sum, 0);
  for (const Expr term : terms.subspan(1)) {
    const Expr next = sum + term;
    const Expr added = next - sum;
    lost = lost + ((sum - (next - added)) + (term - added));
    sum = next;
  }
  const Expr is_finite = abs(lost) < std::numeric_limits<double>::infinity();
  return only_where(~fold_lanes(is_finite, [](Expr a, Expr b) { return a & b; }),
                    in_doubles(std::array{sum, lost}), [&] { return in_doubles(terms); });
}

class ReduceGenerator {
 public:
  ReduceGenerator(const Fusion& fusion, const Teams& teams, int partials_buffer, const Gpu& gpu)
      : fusion_(fusion),
        teams_(teams),
        b_(fusion, teams, gpu, partials_buffer),
        holds_line_(fits_in_registers(fusion, teams)) {}

  std::vector<GeneratedKernel> generate() {
    if (holds_line_) hold_line();
    int stage = 0;
    for (TermId id = 0; id < std::ssize(fusion_.terms); ++id) {
      if (fusion_.terms[id].kind != Term::Kind::Reduction) continue;
      totals_[id] = reduce(fusion_.terms[id], stage++);
      for (Item& item : held_) item.point.define(id, totals_[id]);
    }
    std::vector<Store> along_line;
    std::vector<Store> once;
    for (const Store& store : fusion_.stores)
      (varies_in_line(fusion_, store.access) ? along_line : once).push_back(store);
    b_.when(b_.has_stages() ? is_equal(b_.stage(), stage) & b_.is_real() : b_.is_real(), [&] {
      if (!along_line.empty()) store_along_line(along_line);
      if (!once.empty()) store_once(once);
    });
    return b_.finish_stages(teams_.along ? "reduce rows" : "reduce columns", stage,
                            !along_line.empty());
  }

 private:
  // One that is past the end repeats the last, so that no load waits for a branch.
  struct Item {
    Point point;
    Expr exists;
  };
  using Items = std::vector<Item>;

  Point with_totals(Point point) const {
    for (const auto& [id, total] : totals_) point.define(id, total);
    return point;
  }

  Item item_at(Expr number, bool surely_exists) {
    if (surely_exists) return {with_totals(b_.point_at(number)), b_.integer({Scalar::Bit}, 1)};
    return {with_totals(b_.point_at(min(number, b_.end() - 1))), number < b_.end()};
  }

  void hold_line() {
    const int64_t items = teams_.items.constant();
    for (int64_t first = 0; first < items; first += teams_.size)
      held_.push_back(item_at(b_.member() + first, first + teams_.size <= items));
  }

  int turns_for(int elements) const { return std::max(elements / teams_.lanes, 1); }

  // Visits this member's items from `first` on, `turns` at a time.
  void sweep(Expr first, Expr end, int turns, const std::function<void(Items&)>& visit) {
    b_.loop(first, end, turns * teams_.size, [&](Expr number) {
      Items items;
      for (int turn = 0; turn < turns; ++turn)
        items.push_back(item_at(number + (turn * teams_.size), turn == 0));
      visit(items);
    });
  }

  static Combiner combiner_of(const Term& reduction) {
    return std::get<Reduce>(reduction.operation).combiner;
  }
  static TeamBuilder::Combine combine_of(const Term& reduction) {
    return [&reduction](Expr a, Expr b) {
      return emit_combine(combiner_of(reduction), a, b, reduction.dtype);
    };
  }
  Expr identity_of(const Term& reduction) {
    return splat(emit_identity(b_, combiner_of(reduction), reduction.dtype), teams_.result_lanes());
  }

  // As a norm's mean is. The 48 bits of two floats are too few for a sum that is kept in f64.
  bool sums_floats_as_doubles(const Term& reduction) const {
    const Term& operand = fusion_.terms[reduction.operands[0]];
    const auto is_double = [&](const Store& store) {
      return fusion_.terms[store.term].dtype == DType::F64;
    };
    return combiner_of(reduction) == Combiner::Add && reduction.dtype == DType::F64 &&
           operand.kind == Term::Kind::Compute && std::holds_alternative<Cast>(operand.operation) &&
           register_scalar(fusion_.terms[operand.operands[0]].dtype) == Scalar::F32 &&
           std::ranges::none_of(fusion_.stores, is_double);
  }

  Expr combine_items(const Term& reduction, Items& items) {
    if (items.empty()) return identity_of(reduction);
    const bool compensates = sums_floats_as_doubles(reduction);
    const TermId operand = reduction.operands[0];
    const TermId source = compensates ? fusion_.terms[operand].operands[0] : operand;
    const Expr identity = emit_identity(b_, combiner_of(reduction), fusion_.terms[source].dtype);
    std::vector<Expr> values;
    for (Item& item : items) {
      const Expr value =
          select(item.exists, splat(item.point.value(source), teams_.lanes), identity);
      if (!teams_.along) values.push_back(value);
      for (int lane = 0; teams_.along && lane < teams_.lanes; ++lane)
        values.push_back(extract(value, lane));
    }
    if (compensates) return compensated_sum(values);
    for (size_t step = 1; step < values.size(); step *= 2)
      for (size_t i = 0; i + step < values.size(); i += 2 * step)
        values[i] = combine_of(reduction)(values[i], values[i + step]);
    return values.front();
  }

  // This member's share of the block's segment.
  Expr combine_from_memory(const Term& reduction) {
    int turns = turns_for(kElementsInFlight);
    if (sums_floats_as_doubles(reduction))
      turns = teams_.along ? turns_for(kWorthCompensating) : kWorthCompensating;
    const auto combine_range = [&](Expr first, Expr end) {
      const Variable share(identity_of(reduction));
      sweep(first, end, turns, [&](Items& items) {
        const Expr next = combine_items(reduction, items);
        share.set(combine_of(reduction)(share.get(), next));
      });
      return share.get();
    };
    const Expr first = b_.begin() + b_.member();
    if (combiner_of(reduction) != Combiner::Add ||
        register_scalar(reduction.dtype) != Scalar::F32 ||
        ceil_divide(teams_.turns(), teams_.segments).range().max <= kStepsPerBlock * turns)
      return combine_range(first, b_.end());
    const int64_t block = kStepsPerBlock * turns * teams_.size;
    const Variable sum(b_.number({Scalar::F64, teams_.result_lanes()}, 0));
    b_.loop(first, b_.end(), block, [&](Expr start) {
      const Expr next = combine_range(start, min(start + block, b_.end()));
      sum.set(sum.get() + convert(next, Scalar::F64));
    });
    return convert(sum.get(), Scalar::F32);
  }

  Expr reduce(const Term& reduction, int stage) {
    const TeamBuilder::Combine combine = combine_of(reduction);
    if (!b_.has_stages())
      return b_.combine_members(
          holds_line_ ? combine_items(reduction, held_) : combine_from_memory(reduction), combine);
    const Expr identity = identity_of(reduction);
    const Variable share(identity);
    b_.when(
        is_equal(b_.stage(), stage) | is_equal(b_.segments(), 1),
        [&] { share.set(combine_from_memory(reduction)); },
        [&] {
          const Expr ready = select(stage < b_.stage(), b_.segments(), like(b_.segments(), 0));
          share.set(b_.gather_partials(stage, ready, identity, combine));
        });
    const Expr total = b_.combine_members(share.get(), combine);
    b_.leave_partial(stage, total);
    return total;
  }

  void store_along_line(const std::vector<Store>& stores) {
    const auto store_items = [&](Items& items) {
      for (Item& item : items)
        for (const Store& store : stores) item.point.value(store.term);
      for (Item& item : items)
        b_.when(item.exists, [&] {
          for (const Store& store : stores) item.point.store(store);
        });
    };
    if (holds_line_) return store_items(held_);
    sweep(b_.begin() + b_.member(), b_.end(), turns_for(kElementsInFlight), store_items);
  }

  void store_once(const std::vector<Store>& stores) {
    b_.when(b_.is_leader() & is_equal(b_.segment(), 0), [&] {
      Point point = with_totals(b_.point_of_line());
      for (const Store& store : stores) point.store(store);
    });
  }

  const Fusion& fusion_;
  const Teams& teams_;
  TeamBuilder b_;
  bool holds_line_;
  Items held_;  // A point remembers its terms, so each is computed once for all passes.
  std::map<TermId, Expr> totals_;
};

}  // namespace

std::vector<GeneratedKernel> generate_reduce(const Fusion& fusion, const Teams& teams,
                                             int partials_buffer, const Gpu& gpu) {
  return ReduceGenerator(fusion, teams, partials_buffer, gpu).generate();
}

}  // namespace onnxc::codegen::gpu
