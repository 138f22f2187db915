#include "tools/inputs/run_model.h"

#include "api/session/session.h"
#include "frontend/deferred/fallback.h"

namespace onnxc {

std::vector<RuntimeValue> run_model(const onnx::Model& model, CompileOptions options,
                                    const GivenInputs& inputs, int threads) {
  keep_overridden(model.graph, inputs, options.import.kept_inputs);
  const Session session(Program::load(compile(model, options), evaluator_fallback()),
                        {.threads = threads});
  return session.run(in_plan_order(session.plan(), inputs));
}

}  // namespace onnxc
