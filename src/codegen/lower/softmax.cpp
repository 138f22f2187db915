#include "codegen/lower/softmax.h"

#include <algorithm>
#include <set>

#include "opt/fusion/flash_attention.h"

namespace onnxc::codegen {
namespace {

constexpr const char* kNotASoftmax = "the work along its rows is not one softmax in f32";
constexpr const char* kMoreWork = "its weights are changed one by one after the softmax";

class SoftmaxFinder {
 public:
  SoftmaxFinder(const Graph& graph, const opt::FusionGroup& rows) : graph_(graph), rows_(rows) {}

  std::variant<Softmax<ValueId>, std::string> run(ValueId weights) {
    found_.weights = weights;
    if (!find_reductions() || !find_shift()) return kNotASoftmax;
    if (!follow_weights()) return kMoreWork;
    const auto is_as_the_product = [&](ValueId cast) {
      return dtype(cast) == DType::F32 || dtype(cast) == dtype(found_.weights);
    };
    if (!std::ranges::all_of(found_.casts, is_as_the_product))
      return "its weights are rounded to another type than that of its values";
    return found_;
  }

 private:
  ValueId operand(ValueId id, int index) const { return graph_.at(id).operands[index]; }
  DType dtype(ValueId id) const { return graph_.at(id).type.dtype; }
  bool is_member(ValueId id) const { return std::ranges::count(rows_.members, id) != 0; }
  bool is_per_row(ValueId id) const { return graph_.at(id).type.shape.back() == 1; }

  template <class Kind, class Which>
  bool is(ValueId id, Which op) const {
    const auto* operation = std::get_if<Kind>(&graph_.at(id).operation);
    return is_member(id) && operation != nullptr && operation->op == op;
  }

  // Whether it follows from `source`, by a way that passes neither the total nor `other`.
  bool follows(ValueId id, ValueId source, ValueId other = kNoValue) const {
    std::set<ValueId> reached = {source};
    const auto is_reached = [&](ValueId each) { return reached.contains(each); };
    for (const ValueId member : rows_.members)
      if (member != other && member != found_.total &&
          std::ranges::any_of(graph_.at(member).operands, is_reached))
        reached.insert(member);
    return is_reached(id);
  }

  bool follows_a_reduction(ValueId id) const {
    return follows(id, found_.maximum) || follows(id, found_.total);
  }

  bool find_reductions() {
    std::vector<ValueId> reductions;
    for (const ValueId member : rows_.members)
      if (graph_.at(member).op() == Op::Reduce) reductions.push_back(member);
    const auto combines = [&](ValueId id, Combiner combiner) {
      return std::get<Reduce>(graph_.at(id).operation).combiner == combiner &&
             dtype(id) == DType::F32;
    };
    if (reductions.size() != 2 || !combines(reductions[0], Combiner::Max) ||
        !combines(reductions[1], Combiner::Add))
      return false;
    found_.maximum = reductions[0];
    found_.total = reductions[1];
    found_.logits = operand(found_.maximum, 0);
    found_.exponential = operand(found_.total, 0);
    return !is_per_row(found_.logits);
  }

  bool find_shift() {
    if (!is<Unary>(found_.exponential, UnaryOp::Exp)) return false;
    const ValueId shifted = operand(found_.exponential, 0);
    if (!is<Binary>(shifted, BinaryOp::Subtract) || operand(shifted, 0) != found_.logits)
      return false;
    found_.top = operand(shifted, 1);
    for (ValueId top = found_.top; top != found_.maximum;) {
      if (!is<Binary>(top, BinaryOp::Max) || !is_per_row(top)) return false;
      const int side = follows_a_reduction(operand(top, 0)) ? 0 : 1;
      if (follows_a_reduction(operand(top, 1 - side))) return false;
      top = operand(top, side);
    }
    return true;
  }

  // Whether it is NaN whenever the total is.
  bool passes_nan_on(ValueId id) const {
    using enum BinaryOp;
    std::set<ValueId> passing = {found_.total};
    const auto passes = [&](ValueId each) { return passing.contains(each); };
    for (const ValueId member : rows_.members)
      for (const BinaryOp op : {Add, Subtract, Multiply, Divide, Min, Max})
        if (is<Binary>(member, op) && std::ranges::any_of(graph_.at(member).operands, passes))
          passing.insert(member);
    return passes(id);
  }

  //   select (not_equal x x) 0 x
  bool drops_nan(ValueId id) const {
    if (!is_member(id) || graph_.at(id).op() != Op::Select) return false;
    const auto* fill = std::get_if<Constant>(&graph_.at(operand(id, 1)).operation);
    const ValueId x = operand(id, 2);
    return is<Compare>(operand(id, 0), CompareOp::NotEqual) &&
           graph_.at(operand(id, 0)).operands == std::vector{x, x} && fill != nullptr &&
           fill->tensor.to_floats() == std::vector{0.0};
  }

  // Goes back from the weights to the exponential.
  bool follow_weights() {
    bool is_normalised = false;  // Before any NaN is dropped.
    for (ValueId id = found_.weights; id != found_.exponential;) {
      int next = 0;
      if (is_member(id) && graph_.at(id).op() == Op::Cast) {
        found_.casts.insert(found_.casts.begin(), id);
      } else if (drops_nan(id)) {
        found_.drops_nan = true;
        is_normalised = false;
        next = 2;
      } else if (is<Binary>(id, BinaryOp::Multiply) || is<Binary>(id, BinaryOp::Divide)) {
        if (is<Binary>(id, BinaryOp::Multiply) && is_per_row(operand(id, 0))) next = 1;
        const ValueId factor = operand(id, 1 - next);
        if (!is_per_row(factor) || dtype(id) != DType::F32 ||
            (found_.top != found_.maximum && follows(factor, found_.maximum, found_.top)))
          return false;
        is_normalised |= passes_nan_on(factor);
      } else {
        return false;
      }
      id = operand(id, next);
    }
    return is_normalised;
  }

  static constexpr ValueId kNoValue = -1;

  const Graph& graph_;
  const opt::FusionGroup& rows_;
  Softmax<ValueId> found_;
};

// Whether the scores, and all reductions, reach the group's result only through this member.
bool is_only_way(const Graph& graph, const opt::FusionGroup& rows, ValueId through,
                 ValueId scores) {
  std::set<ValueId> reached = {scores};
  const auto is_reached = [&](ValueId id) { return reached.contains(id); };
  for (const ValueId member : rows.members) {
    const Primitive& primitive = graph.at(member);
    if (member != through &&
        (primitive.op() == Op::Reduce || std::ranges::any_of(primitive.operands, is_reached)))
      reached.insert(member);
  }
  return !is_reached(rows.root());
}

}  // namespace

std::variant<Softmax<ValueId>, std::string> find_softmax(const Graph& graph,
                                                         const opt::FusionGroup& rows) {
  return SoftmaxFinder(graph, rows).run(rows.root());
}

std::optional<Softmax<ValueId>> find_leading_softmax(const Graph& graph,
                                                     const opt::FusionGroup& rows, ValueId scores) {
  std::vector<ValueId> candidates = {rows.root()};
  candidates.insert(candidates.end(), rows.members.begin(), rows.members.end());
  for (const ValueId weights : candidates) {
    const auto found = SoftmaxFinder(graph, rows).run(weights);
    const auto* softmax = std::get_if<Softmax<ValueId>>(&found);
    if (softmax != nullptr && softmax->casts.empty() && is_only_way(graph, rows, weights, scores))
      return *softmax;
  }
  return std::nullopt;
}

opt::FusionGroup scores_to_weights(const opt::FusedGraph& fused,
                                   const opt::FlashAttention& attention) {
  opt::FusionGroup all = fused.groups[attention[1]];
  all.anchor = fused.groups[attention[0]].anchor;
  std::set<ValueId> members;
  for (const int group : {attention[0], attention[1]}) {
    for (const ValueId member : fused.groups[group].members) {
      members.insert(member);
      if (member == all.anchor) continue;
      for (const ValueId operand : fused.graph->at(member).operands)
        if (opt::is_absorbed(fused, operand))
          members.insert(fused.group(operand).members.begin(), fused.group(operand).members.end());
    }
  }
  all.members.assign(members.begin(), members.end());
  return all;
}

Softmax<TermId> as_terms(const Softmax<ValueId>& softmax, const std::map<ValueId, TermId>& terms) {
  Softmax<TermId> result = {.logits = terms.at(softmax.logits),
                            .maximum = terms.at(softmax.maximum),
                            .top = terms.at(softmax.top),
                            .exponential = terms.at(softmax.exponential),
                            .total = terms.at(softmax.total),
                            .weights = terms.at(softmax.weights),
                            .drops_nan = softmax.drops_nan};
  for (const ValueId cast : softmax.casts) result.casts.push_back(terms.at(cast));
  return result;
}

}  // namespace onnxc::codegen
