#include "tools/inputs/run_model.h"

#include "api/session/session.h"
#include "frontend/deferred/fallback.h"

namespace onnxc::tools {

std::vector<RuntimeValue> run_model(const onnx::Model& model, api::CompileOptions options,
                                    const GivenInputs& inputs, int threads) {
  keep_overridden(model.graph, inputs, options.import.kept_inputs);
  const api::Session session(runtime::Program::load(api::compile(model, options).executable,
                                                    frontend::evaluator_fallback()),
                             {.threads = threads});
  return session.run(in_plan_order(session.plan(), inputs));
}

}  // namespace onnxc::tools
