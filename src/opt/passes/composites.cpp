#include "opt/passes/composites.h"

#include <numeric>
#include <span>
#include <unordered_map>
#include <utility>

#include "opt/passes/copier.h"
#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

class Raiser : Copier {
 public:
  using Copier::Copier;

  // Nothing if there is nothing to raise.
  std::shared_ptr<Graph> run() {
    for (InlinedComposite& found : find_composites(source, order)) {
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
    const RegionId body = target->add_region([&]() -> std::vector<Value> {
      target->set_origins({});
      for (const ValueId operand : found.operands)
        copies[operand] = target->add(Input{"operand"}, {}, source.at(operand).type);
      for (const ValueId part : found.parts) raise_or_copy(part);
      copy(id);
      return {copies[id]};
    });
    for (size_t i = 0; i < operands.size(); ++i) copies[found.operands[i]] = operands[i];
    copies[id] = target->add(Composite{found.kind, found.axes, body}, operands, source.at(id).type);
  }

  std::unordered_map<ValueId, InlinedComposite> by_result_;  // With only the parts of its own body.
  std::vector<bool> is_part_ = std::vector<bool>(source.size());
};

class Decomposer : Copier {
 public:
  using Copier::Copier;

  DecomposedGraph run() { return {copy_graph(), std::move(inlined_)}; }

 private:
  void visit(ValueId id) override {
    const Value value = source.value(id);
    const auto* composite = value.as<Composite>();
    if (composite == nullptr) return copy(id);
    InlinedComposite inlined = {.kind = composite->kind, .axes = composite->axes};
    const Region& body = source.region(composite->body);
    for (const Value operand : copies_of(value.primitive().operands)) {
      copies[body.inputs[inlined.operands.size()]] = operand;
      inlined.operands.push_back(operand.id());
    }
    const ValueId first = target->size();
    for (const ValueId part : std::span(order[composite->body]).subspan(body.inputs.size()))
      visit(part);
    copies[id] = copies[body.results.front()];
    inlined.result = copies[id].id();
    if (inlined.result < first) return;  // The graph computes it already.
    inlined.parts.resize(inlined.result + 1 - first);
    std::iota(inlined.parts.begin(), inlined.parts.end(), first);
    inlined_.push_back(std::move(inlined));
  }

  std::vector<InlinedComposite> inlined_;
};

}  // namespace

std::shared_ptr<Graph> raise_composites(std::shared_ptr<Graph> graph) {
  std::shared_ptr<Graph> raised = Raiser(*graph).run();
  return raised ? std::move(raised) : std::move(graph);
}

DecomposedGraph decompose(std::shared_ptr<Graph> graph) {
  if (!any_value(*graph, m::op(Op::Composite))) return {std::move(graph)};
  return Decomposer(*graph).run();
}

}  // namespace onnxc::opt
