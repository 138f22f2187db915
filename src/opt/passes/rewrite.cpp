#include "opt/passes/rewrite.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include "base/support/diagnostic.h"
#include "base/support/interruption.h"
#include "ir/builder.h"
#include "ir/dim_walk.h"
#include "ir/walk.h"

namespace onnxc::opt {
namespace {

constexpr int kMaxRounds = 10;
constexpr int kMaxRewritesPerValue = 16;

// The equalities of a region that are still to be replayed, by the newest symbol of each.
using PendingMerges = std::multimap<int, std::pair<Dim, Dim>>;

PendingMerges merges_of(const Graph& graph, RegionId region) {
  PendingMerges merges;
  for (const auto& [a, b] : graph.merges(region))
    merges.emplace(std::max(a.newest_symbol(), b.newest_symbol()), std::pair(a, b));
  return merges;
}

bool is_compound(Op op) { return gives_tuple(op) || op == Op::Composite; }

bool is_open_to_rules(Op op) {
  return op != Op::Input && op != Op::Result && op != Op::ValueAsDim && !is_compound(op);
}

bool takes_steps(const Primitive& primitive) {
  if (const auto* unary = std::get_if<Unary>(&primitive.operation)) {
    return unary->op == UnaryOp::Floor || unary->op == UnaryOp::Ceil ||
           unary->op == UnaryOp::Round || unary->op == UnaryOp::Sign;
  }
  if (const auto* binary = std::get_if<Binary>(&primitive.operation))
    return binary->op == BinaryOp::Remainder;
  const Op op = primitive.op();
  return op == Op::Compare || op == Op::Bitcast ||
         (op == Op::Cast && !is_float(primitive.type.dtype));
}

// Implementations differ in the last bit of these anyway.
bool is_approximate(const Primitive& primitive) {
  if (const auto* unary = std::get_if<Unary>(&primitive.operation))
    return unary->op > UnaryOp::Sqrt;
  return is_contraction(primitive.op());
}

// For each value of a finished graph.
std::vector<bool> find_last_bits_that_matter(const Graph& graph,
                                             const std::vector<std::vector<ValueId>>& order) {
  std::vector<bool> matters(graph.size());
  std::vector<bool> is_live(graph.size());
  for (RegionId region = 0; region < graph.region_count(); ++region) {
    for (const ValueId id : order[region]) is_live[id] = true;
    // What leaves a region is not followed further.
    if (region != kRootRegion)
      for (const ValueId id : graph.region(region).results) matters[id] = true;
  }
  for (ValueId id = graph.size() - 1; id >= 0; --id) {
    const Primitive& primitive = graph.at(id);
    if (!is_live[id] || is_approximate(primitive)) continue;
    if (matters[id] || takes_steps(primitive) || is_compound(primitive.op()))
      for (const ValueId operand : primitive.operands) matters[operand] = true;
  }
  return matters;
}

class Round {
 public:
  Round(const Graph& old, Graph& target, std::span<const Rule> rules)
      : old_(old),
        target_(target),
        rules_(rules),
        order_(run_order(old)),
        last_bit_matters_(find_last_bits_that_matter(old, order_)),
        use_counts_(count_uses(old, order_)),
        is_term_(old.size()),
        copies_(old.size()),
        context_(target) {
    for (const std::vector<ValueId>& region : order_)
      for (const ValueId id : region) note_terms(old.at(id));
  }

  // Whether another round may find more to do.
  bool run() {
    target_.set_results(copy_region(kRootRegion));
    return changed_;
  }

 private:
  void note_terms(const Primitive& primitive) {
    const auto* binary = std::get_if<Binary>(&primitive.operation);
    if (binary == nullptr || binary->op != BinaryOp::Add) return;
    for (const ValueId id : primitive.operands)
      is_term_[id] = old_.at(id).type.shape == primitive.type.shape;
  }

  // Into the current region of the target.
  std::vector<Value> copy_region(RegionId region) {
    PendingMerges merges = merges_of(old_, region);
    std::optional<std::vector<Value>> inlined;  // The results of the last tuple, if it is gone.
    bool fails = false;
    for (const ValueId id : order_[region]) {
      check_interruption();
      const Primitive& primitive = old_.at(id);
      if (primitive.op() == Op::Guard) {
        if (!copy_guard(id, merges)) fails = true;
      } else if (fails) {
        break;  // Not sooner: the guard that fails a run may be any of those that are due.
      } else if (primitive.op() == Op::Result && inlined) {
        forward_result(id, inlined->at(std::get<Result>(primitive.operation).index));
      } else if (const std::optional<RegionId> branch = certain_branch(primitive)) {
        inlined = copy_region(*branch);
        changed_ = true;
      } else {
        inlined.reset();
        for (const Binding& binding : primitive.bindings) replay(merges, binding.symbol);
        copy_primitive(id);
      }
    }
    if (fails) throw RegionFails{};
    return copies_of(old_.region(region).results);
  }

  // Not all at the region's start: inlining an If may yet say what one of their symbols stands for.
  void replay(PendingMerges& merges, int newest_symbol) {
    while (!merges.empty() && merges.begin()->first <= newest_symbol) {
      const auto [left, right] = merges.extract(merges.begin()).mapped();
      const Dim a = resolve(left);
      const Dim b = resolve(right);
      if (a != b && !equal(a, b).disproved()) target_.merge(a, b);
    }
  }

  Dim resolve(Dim dim) { return target_.resolve(inlined_symbols_(dim)); }

  // Whether it may pass. Its own dimensions stay unresolved, or it would vouch for itself.
  bool copy_guard(ValueId id, PendingMerges& merges) {
    const Primitive& primitive = old_.at(id);
    replay(merges, std::get<Guard>(primitive.operation).condition.newest_symbol());
    Guard guard = std::get<Guard>(map_dims(primitive.operation, std::ref(inlined_symbols_)));
    if (Condition{guard.condition}.proved()) return true;
    const bool may_pass = !Condition{target_.resolve(guard.condition)}.disproved();
    if (!may_pass && target_.current_region() == kRootRegion) {
      guard.message.values = target_.resolve(guard.message.values);
      throw Error({.kind = guard.kind,
                   .message = to_string(guard.message),
                   .stage = Stage::Compile,
                   .node = old_.source_of(id)});
    }
    target_.set_origins(primitive.origins);
    target_.add(std::move(guard), {}, primitive.type);
    return may_pass;
  }

  std::optional<RegionId> certain_branch(const Primitive& primitive) const {
    const auto* branch = std::get_if<If>(&primitive.operation);
    if (branch == nullptr) return std::nullopt;
    const std::optional<double> condition = uniform_number(copies_[primitive.operands[0]]);
    if (!condition) return std::nullopt;
    return *condition != 0 ? branch->then_region : branch->else_region;
  }

  void forward_result(ValueId id, Value value) {
    for (const Binding& binding : old_.at(id).bindings)
      inlined_symbols_.replace(binding.symbol, value.dim(binding.axis));
    copies_[id] = value;
    context_.add_uses(value.id(), use_counts_[id]);
  }

  void copy_primitive(ValueId id) {
    const Primitive& primitive = old_.at(id);
    const auto resolved = [this](Dim dim) { return resolve(dim); };
    Operation operation = map_dims(primitive.operation, resolved);
    const auto* composite = std::get_if<Composite>(&operation);
    const bool was_in_attention = context_.is_in_attention;
    context_.is_in_attention |= composite != nullptr && composite->kind == CompositeKind::Attention;
    replace_regions(operation, [this](RegionId region) { return copy_inner_region(region); });
    context_.is_in_attention = was_in_attention;
    const std::vector<Value> operands = copies_of(primitive.operands);
    target_.set_origins(primitive.origins);
    const Value copy = target_.add(std::move(operation), operands,
                                   map_dims(primitive.type, resolved), primitive.bindings);
    context_.add_uses(copy.id(), use_counts_[id]);
    for (const Value operand : operands) context_.add_uses(operand.id(), -1);
    context_.last_bit_matters = last_bit_matters_[id];
    context_.is_partial_sum = is_term_[id] && use_counts_[id] == 1;
    try {
      copies_[id] = apply_rules(copy, use_counts_[id]);
    } catch (const InternalError& error) {
      throw at_node(error, old_.source_of(id));
    }
  }

  RegionId copy_inner_region(RegionId region) {
    return target_.add_region([&]() -> std::vector<Value> {
      try {
        return copy_region(region);
      } catch (const RegionFails&) {
        return {};
      }
    });
  }

  Value apply_rules(Value value, int uses) {
    for (int i = 0; i < kMaxRewritesPerValue && is_open_to_rules(value.op()); ++i) {
      const Value replacement = first_replacement(value);
      if (replacement == value) break;
      context_.add_uses(replacement.id(), uses);
      context_.add_uses(value.id(), -uses);
      value = replacement;
      changed_ = true;
    }
    return value;
  }

  Value first_replacement(Value value) const {
    for (const Rule& rule : rules_) {
      const std::optional<Value> replacement = rule(value, context_);
      if (replacement && *replacement != value) return *replacement;
    }
    return value;
  }

  std::vector<Value> copies_of(std::span<const ValueId> ids) const {
    std::vector<Value> values;
    for (const ValueId id : ids) values.push_back(copies_[id]);
    return values;
  }

  const Graph& old_;
  Graph& target_;
  std::span<const Rule> rules_;
  std::vector<std::vector<ValueId>> order_;
  // By the old graph's ids.
  std::vector<bool> last_bit_matters_;
  std::vector<int> use_counts_;
  std::vector<bool> is_term_;
  std::vector<Value> copies_;

  RewriteContext context_;
  DimSubstitution inlined_symbols_;  // What the Results of an inlined If had bound.
  bool changed_ = false;
};

}  // namespace

std::vector<int> count_uses(const Graph& graph, const std::vector<std::vector<ValueId>>& order) {
  std::vector<int> counts(graph.size());
  const auto count = [&](std::span<const ValueId> ids) {
    for (const ValueId id : ids) ++counts[id];
  };
  count(graph.root().results);
  for (const std::vector<ValueId>& region : order) {
    for (const ValueId id : region) {
      count(graph.at(id).operands);
      for (const RegionId inner : regions_of(graph.at(id))) count(graph.region(inner).results);
    }
  }
  return counts;
}

int RewriteContext::use_count(Value value) const {
  return value.id() < std::ssize(use_counts_) ? use_counts_[value.id()] : 0;
}

bool RewriteContext::is_only_user(Value user, Value operand) const {
  const std::vector<ValueId>& operands = user.primitive().operands;
  return use_count(operand) == std::count(operands.begin(), operands.end(), operand.id());
}

void RewriteContext::add_uses(ValueId id, int count) {
  use_counts_.resize(graph_.size());
  std::vector<std::pair<ValueId, int>> work = {{id, count}};
  while (!work.empty()) {
    const auto [changed, change] = work.back();
    work.pop_back();
    const bool was_used = use_counts_[changed] > 0;
    use_counts_[changed] += change;
    if (was_used == (use_counts_[changed] > 0)) continue;
    for (const ValueId operand : graph_.at(changed).operands)
      work.emplace_back(operand, was_used ? -1 : 1);
  }
}

std::unique_ptr<Graph> rewrite(const Graph& graph, const std::vector<Rule>& rules) {
  std::unique_ptr<Graph> result;
  for (int round = 0; round < kMaxRounds; ++round) {
    std::unique_ptr<Graph> next = Graph::empty_like(graph);
    const bool changed = Round(result ? *result : graph, *next, rules).run();
    result = std::move(next);
    if (!changed) break;
  }
  return result;
}

}  // namespace onnxc::opt
