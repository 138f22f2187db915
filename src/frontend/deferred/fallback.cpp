#include "frontend/deferred/fallback.h"

#include "ir/library/library.h"
#include "ir/text.h"

namespace onnxc::frontend {
namespace {

runtime::StepFunction evaluator_function(const RunDeferred& run_deferred,
                                         const plan::Evaluate& step) {
  const std::shared_ptr<const Graph> graph = parse_graph(step.graph);
  return [graph, evaluator = Evaluator(*graph, run_deferred)](auto inputs, const auto& context) {
    return evaluator.run(inputs, context);
  };
}

runtime::StepFunction library_function(const plan::CallLibrary& step) {
  Attributes attributes;
  for (const auto& [name, integers, texts] : step.attributes) {
    attributes.emplace_back(
        name, integers.empty() ? Tensor::of_strings({std::ssize(texts)}, texts)
                               : Tensor::of_integers(DType::I64, {std::ssize(integers)}, integers));
  }
  const auto run = find_kernel(step.name, step.operands.size()).run;
  return [run, attributes](auto operands, const auto& context) {
    return run({operands, attributes, context});
  };
}

}  // namespace

runtime::Fallback evaluator_fallback() {
  return {std::bind_front(evaluator_function, deferred_evaluator()), library_function};
}

}  // namespace onnxc::frontend
