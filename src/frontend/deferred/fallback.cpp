#include "frontend/deferred/fallback.h"

#include "ir/text.h"

namespace onnxc::frontend {

runtime::Fallback evaluator_fallback() {
  return
      [run_deferred = deferred_evaluator()](const plan::Evaluate& step) -> runtime::EvaluatedStep {
        std::shared_ptr<const Graph> graph = parse_graph(step.graph);
        Evaluator evaluator(*graph, run_deferred);
        return [graph = std::move(graph), evaluator = std::move(evaluator)](
                   std::span<const RuntimeValue> inputs) { return evaluator.run(inputs); };
      };
}

}  // namespace onnxc::frontend
