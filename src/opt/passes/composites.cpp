#include "opt/passes/composites.h"

#include <numeric>
#include <span>
#include <unordered_map>
#include <utility>

#include "base/support/interruption.h"
#include "ir/walk.h"
#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

// Copies what has to run into a new graph, exactly. `visit` may put something else in its place.
class Copier {
 public:
  explicit Copier(Graph& old) : old_(old), order_(run_order(old)), copies_(old.size()) {}
  virtual ~Copier() = default;

 protected:
  virtual void visit(ValueId id) = 0;

  std::shared_ptr<Graph> copy_graph() {
    target_->set_results(copy_region(kRootRegion));
    return target_;
  }

  void copy(ValueId id) {
    const Primitive& primitive = old_.at(id);
    Operation operation = primitive.operation;
    replace_regions(operation, [&](RegionId region) {
      return target_->add_region([&] { return copy_region(region); });
    });
    target_->set_origins(primitive.origins);
    copies_[id] = target_->add(std::move(operation), copies_of(primitive.operands), primitive.type,
                               primitive.bindings);
  }

  std::vector<Value> copies_of(std::span<const ValueId> ids) const {
    std::vector<Value> values;
    for (const ValueId id : ids) values.push_back(copies_[id]);
    return values;
  }

  Graph& old_;
  std::shared_ptr<Graph> target_ = Graph::empty_like(old_);
  std::vector<std::vector<ValueId>> order_;
  std::vector<Value> copies_;

 private:
  std::vector<Value> copy_region(RegionId region) {
    for (const ValueId id : order_[region]) {
      check_interruption();
      visit(id);
    }
    // Last, so that they change no type.
    for (const auto& [a, b] : old_.merges(region)) target_->merge(a, b);
    return copies_of(old_.region(region).results);
  }
};

class Raiser : Copier {
 public:
  using Copier::Copier;

  // Nothing if there is nothing to raise.
  std::shared_ptr<Graph> run() {
    for (InlinedComposite& found : find_composites(old_, order_)) {
      found.parts.pop_back();
      std::erase_if(found.parts, [&](ValueId part) { return is_part_[part]; });
      for (const ValueId part : found.parts) is_part_[part] = true;
      by_result_.emplace(found.result, std::move(found));
    }
    return by_result_.empty() ? nullptr : copy_graph();
  }

 private:
  void visit(ValueId id) override {
    if (!is_part_[id]) raise_or_copy(id);
  }

  void raise_or_copy(ValueId id) {
    const auto entry = by_result_.find(id);
    if (entry == by_result_.end()) return copy(id);
    const InlinedComposite& found = entry->second;
    const std::vector<Value> operands = copies_of(found.operands);
    const RegionId body = target_->add_region([&]() -> std::vector<Value> {
      target_->set_origins({});
      for (const ValueId operand : found.operands)
        copies_[operand] = target_->add(Input{"operand"}, {}, old_.at(operand).type);
      for (const ValueId part : found.parts) raise_or_copy(part);
      copy(id);
      return {copies_[id]};
    });
    for (size_t i = 0; i < operands.size(); ++i) copies_[found.operands[i]] = operands[i];
    copies_[id] = target_->add(Composite{found.kind, found.axes, body}, operands, old_.at(id).type);
  }

  std::unordered_map<ValueId, InlinedComposite> by_result_;  // With only the parts of its own body.
  std::vector<bool> is_part_ = std::vector<bool>(old_.size());
};

class Decomposer : Copier {
 public:
  using Copier::Copier;

  DecomposedGraph run() { return {copy_graph(), std::move(inlined_)}; }

 private:
  void visit(ValueId id) override {
    const Value value = old_.value(id);
    const auto* composite = value.as<Composite>();
    if (composite == nullptr) return copy(id);
    InlinedComposite inlined = {.kind = composite->kind, .axes = composite->axes};
    const Region& body = old_.region(composite->body);
    for (const Value operand : copies_of(value.primitive().operands)) {
      copies_[body.inputs[inlined.operands.size()]] = operand;
      inlined.operands.push_back(operand.id());
    }
    const ValueId first = target_->size();
    for (const ValueId part : std::span(order_[composite->body]).subspan(body.inputs.size()))
      visit(part);
    copies_[id] = copies_[body.results.front()];
    inlined.result = copies_[id].id();
    if (inlined.result < first) return;  // The graph computes it already.
    inlined.parts.resize(inlined.result + 1 - first);
    std::iota(inlined.parts.begin(), inlined.parts.end(), first);
    inlined_.push_back(std::move(inlined));
  }

  std::vector<InlinedComposite> inlined_;
};

}  // namespace

std::shared_ptr<Graph> raise_composites(std::shared_ptr<Graph> graph) {
  const std::shared_ptr<Graph> raised = Raiser(*graph).run();
  return raised ? raised : graph;
}

DecomposedGraph decompose(std::shared_ptr<Graph> graph) {
  if (!any_value(*graph, m::op(Op::Composite))) return {std::move(graph)};
  return Decomposer(*graph).run();
}

}  // namespace onnxc::opt
