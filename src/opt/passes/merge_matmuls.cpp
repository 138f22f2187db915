#include "opt/passes/merge_matmuls.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>

#include "opt/passes/copier.h"
#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

constexpr int64_t kColumnMultiple = 8;  // So that each slice stays aligned for wide accesses.

// What may follow a matmul, in this order, and the operand that would change nothing.
constexpr std::array<std::pair<BinaryOp, double>, 2> kSteps = {
    {{BinaryOp::Add, -0.0}, {BinaryOp::Multiply, 1}}};

struct Branch {
  Value matmul;
  std::array<Value, kSteps.size()> steps;  // Those that it has.
  Value result;
};

using Values = std::vector<Value>;

Values operands_at(const Values& values, int index) {
  Values operands;
  for (const Value value : values) operands.push_back(value.operand(index));
  return operands;
}

// Parts of size 1 are stretched to the lengths of `like` first.
Value concatenated(Values parts, int axis, const Values& like) {
  if (parts[0].dim(axis) == 1 && std::ranges::count(parts, parts[0]) == std::ssize(parts))
    return parts[0];
  Shape shape = parts[0].shape();
  for (const Value part : parts)
    for (size_t i = 0; i < shape.size(); ++i) shape[i] = broadcast(shape[i], part.shape()[i]);
  for (size_t i = 0; i < parts.size(); ++i) {
    shape[axis] = like[i].dim(axis);
    parts[i] = stretched(parts[i], shape);
  }
  return add_inferred(Concat{axis}, parts);
}

// The axis of a reshape's operand that is its own `axis`.
std::optional<int> axis_before_reshape(Value reshape, int axis) {
  const auto outer = [](Value x, int end) { return product(std::span(x.shape()).first(end)); };
  const Value x = reshape.operand(0);
  for (int i = 0; i < x.rank(); ++i)
    if (x.dim(i) == reshape.dim(axis) && outer(x, i) == outer(reshape, axis)) return i;
  return std::nullopt;
}

bool is_encoded(Value weights) {
  const Op op = under_views(weights).op();
  return op == Op::Cast || op == Op::Dequantize || op == Op::Broadcast;
}

// Joins weights in the form in which they are stored, so that narrow ones stay narrow.
std::optional<Value> joined(const Values& parts, int axis) {
  const Value first = parts.front();
  Shape shape = first.shape();
  shape[axis] = 0;
  for (const Value part : parts) shape[axis] = shape[axis] + part.dim(axis);
  const auto fits = [&](Value part) {
    Shape own = part.shape();
    own[axis] = shape[axis];
    return own == shape && part.dtype() == first.dtype();
  };
  if (!std::ranges::all_of(parts, fits)) return std::nullopt;
  if (std::ranges::none_of(parts, is_encoded)) return add_inferred(Concat{axis}, parts);

  const auto inner_axis = [&](Value part) -> std::optional<int> {
    if (part.op() != first.op() || part.operand_count() != first.operand_count()) return {};
    if (const auto* transpose = part.as<Transpose>())
      return transpose->order == first.as<Transpose>()->order
                 ? std::optional(transpose->order[axis])
                 : std::nullopt;
    if (part.op() == Op::Reshape) return axis_before_reshape(part, axis);
    const bool decodes = part.op() == Op::Cast || part.op() == Op::Dequantize;
    return decodes && part.operand(0).shape() == part.shape() ? std::optional(axis) : std::nullopt;
  };
  const std::optional<int> inner = inner_axis(first);
  if (!inner || !std::ranges::all_of(parts, [&](Value part) { return inner_axis(part) == inner; }))
    return std::nullopt;
  const std::optional<Value> stored = joined(operands_at(parts, 0), *inner);
  if (!stored) return std::nullopt;
  Values operands = {*stored};
  for (int i = 1; i < first.operand_count(); ++i)
    operands.push_back(concatenated(operands_at(parts, i), axis, parts));
  return remake(first, operands, shape);
}

class Merger : Copier {
 public:
  using Copier::Copier;

  // Nothing if no two matmuls qualify.
  std::shared_ptr<Graph> run() {
    for (const std::vector<ValueId>& region : order)
      for (const ValueId id : region)
        for (const ValueId operand : source.at(id).operands) users_[operand].push_back(id);
    std::map<std::tuple<RegionId, ValueId, ComputeType>, std::vector<Branch>> families;
    for (const std::vector<ValueId>& region : order) {
      for (const ValueId id : region) {
        const Primitive& primitive = source.at(id);
        if (const std::optional<Branch> branch = branch_from(source.value(id)))
          families[{primitive.region, primitive.operands[0], compute_type(primitive.operation)}]
              .push_back(*branch);
      }
    }
    for (auto& [key, branches] : families)
      if (branches.size() > 1) by_first_.emplace(branches.front().matmul.id(), std::move(branches));
    return by_first_.empty() ? nullptr : copy_graph();
  }

 private:
  static bool is_constant_row(Value x) {
    return x.is_constant() && product(x.shape()) == x.dim(-1);
  }

  std::optional<Branch> branch_from(Value matmul) {
    if (matmul.op() != Op::MatMul || matmul.dtype() != DType::F32 || matmul.is_constant())
      return std::nullopt;
    const Value weights = matmul.operand(1);
    if (!weights.is_constant() || product(weights.shape()) != weights.dim(-2) * weights.dim(-1) ||
        weights.dim(-1) == 0 || weights.dim(-1) % kColumnMultiple != 0)
      return std::nullopt;
    Branch branch = {.matmul = matmul, .result = matmul};
    for (size_t i = 0; i < kSteps.size(); ++i) {
      const std::vector<ValueId>& users = users_[branch.result.id()];
      if (use_counts_[branch.result.id()] != 1 || users.size() != 1) break;
      const Value user = source.value(users.front());
      if (is_binary(user, kSteps[i].first) && is_constant_row(user.operand(1)) &&
          user.shape() == matmul.shape() && user.primitive().region == matmul.primitive().region)
        branch.result = branch.steps[i] = user;
    }
    const std::vector<ValueId>& users = users_[branch.result.id()];
    const auto views = [&](ValueId user) { return is_view(source.at(user).op()); };
    if (std::ssize(users) != use_counts_[branch.result.id()] || !std::ranges::all_of(users, views))
      return std::nullopt;
    return branch;
  }

  void visit(ValueId id) override {
    if (const auto family = by_first_.find(id); family != by_first_.end()) merge(family->second);
    if (!copies[id] && !is_merged_[id]) copy(id);
  }

  // A later sibling's constants may not have been reached yet.
  Value early_copy(Value constant) {
    std::set<ValueId> missing;
    for (std::vector<ValueId> work = {constant.id()}; !work.empty();) {
      const ValueId id = work.back();
      work.pop_back();
      if (copies[id] || !missing.insert(id).second) continue;
      work.insert(work.end(), source.at(id).operands.begin(), source.at(id).operands.end());
    }
    for (const ValueId id : missing) copy(id);
    return copies[constant.id()];
  }

  // Step `i` of all branches at once.
  Value with_step(Value merged, const std::vector<Branch>& branches, size_t i,
                  const Values& weights) {
    std::vector<int32_t> origins;
    Values constants;
    for (const Branch& branch : branches) {
      const Value step = branch.steps[i];
      if (step) add_origins(origins, step.primitive().origins);
      constants.push_back(step ? early_copy(step.operand(1)) : Value());
    }
    if (std::ranges::count(constants, Value()) == std::ssize(constants)) return merged;
    target->set_origins(std::move(origins));
    std::ranges::replace(constants, Value(), make_number(merged, kSteps[i].second));
    return make_binary(kSteps[i].first, merged,
                       concatenated(constants, merged.rank() - 1, weights));
  }

  void merge(const std::vector<Branch>& branches) {
    const Value first = branches.front().matmul;
    Values weights;
    std::vector<int32_t> origins;
    for (const Branch& branch : branches) {
      weights.push_back(early_copy(branch.matmul.operand(1)));
      add_origins(origins, branch.matmul.primitive().origins);
    }
    target->set_origins(std::move(origins));
    const std::optional<Value> all = joined(weights, first.rank() - 1);
    if (!all) return;
    Shape shape = first.shape();
    shape.back() = all->dim(-1);
    Value merged = target->add(first.primitive().operation, {{copies[first.operand(0).id()], *all}},
                               {first.dtype(), shape});
    for (size_t i = 0; i < kSteps.size(); ++i) merged = with_step(merged, branches, i, weights);

    Slice slice = {Shape(first.rank()), Shape(first.rank(), 1)};
    for (const Branch& branch : branches) {
      is_merged_[branch.matmul.id()] = true;
      for (const Value step : branch.steps)
        if (step) is_merged_[step.id()] = true;
      target->set_origins(branch.result.primitive().origins);
      copies[branch.result.id()] = target->add(slice, {&merged, 1}, branch.result.type());
      slice.starts.back() = slice.starts.back() + branch.result.dim(-1);
    }
  }

  std::vector<int> use_counts_ = count_uses(source, order);
  std::vector<std::vector<ValueId>> users_{static_cast<size_t>(source.size())};
  std::vector<bool> is_merged_ = std::vector<bool>(source.size());
  std::map<ValueId, std::vector<Branch>> by_first_;
};

}  // namespace

std::shared_ptr<Graph> merge_sibling_matmuls(std::shared_ptr<Graph> graph) {
  std::shared_ptr<Graph> merged = Merger(*graph).run();
  return merged ? std::move(merged) : std::move(graph);
}

}  // namespace onnxc::opt
