#include "tools/debug/evaluation.h"

#include <fmt/core.h>

#include "api/session/session.h"
#include "frontend/deferred/fallback.h"
#include "frontend/onnx/model_files.h"
#include "tools/references/cleanup.h"
#include "tools/references/onnx_runtime.h"

namespace onnxc::tools::debug {

Outcome try_run(const std::function<std::vector<RuntimeValue>()>& run) {
  try {
    return {.outputs = run()};
  } catch (const EngineMissing&) {
    throw;
  } catch (const Error& error) {
    const Diagnostic& first = error.diagnostics().front();
    if (first.kind == Kind::WriteFailed) throw;
    const auto* engine = dynamic_cast<const EngineError*>(&error);
    return {.failure = std::current_exception(),
            .message = fmt::format("error[{}]: {}", name_of(first.kind),
                                   first.message.substr(0, first.message.find('\n'))),
            .node = first.node,
            .starved = first.kind == Kind::OutOfMemory ||
                       (engine != nullptr && engine->cause() == EngineError::Cause::Starved)};
  } catch (const InternalError& error) {
    return {.failure = std::current_exception(),
            .message = fmt::format("error[internal]: {}", error.what())};
  }
}

void throw_if_starved(const Outcome& outcome) {
  if (outcome.starved) std::rethrow_exception(outcome.failure);
}

std::shared_ptr<const Graph> as_defined(const onnx::Model& model,
                                        const std::optional<Target>& target) {
  return api::compile(model, {.optimize = false, .target = target},
                      {.stop_after = api::kLastRewrite})
      .graph;
}

std::vector<RuntimeValue> run_program(api::Compilation program, const GivenInputs& inputs,
                                      const api::RunOptions& options) {
  const api::Session session(api::load_program(std::move(program.executable)), options);
  return session.run(in_plan_order(session.plan(), inputs));
}

std::vector<RuntimeValue> evaluate(const Graph& graph, const GivenInputs& inputs,
                                   const Intercept& intercept) {
  std::vector<RuntimeValue> values;
  for (const Port& port : graph.info().inputs) {
    const Type& type = graph.at(graph.root().inputs.at(values.size())).type;
    const bool optional = !type.is_tensor() && type.containers.front() == Container::Optional;
    const auto given = inputs.find(port.name);
    const std::optional<RuntimeValue> value = given == inputs.end() ? std::nullopt : given->second;
    if (!value && !optional)
      throw Error(Kind::BadInput, fmt::format("input '{}' is not given", printable(port.name)));
    const bool bare = value && optional && !value->is(Container::Optional);
    values.push_back(bare ? RuntimeValue::some(*value) : value.value_or(RuntimeValue::none()));
  }
  return evaluate_intercepted(graph, frontend::deferred_evaluator(), values, intercept);
}

std::vector<RuntimeValue> run_in_onnx_runtime(const TestCase& test_case,
                                              const std::string& python) {
  const StopSignals stop;
  const TemporaryFolder folder;
  const std::string path = folder.path() + "/model.onnx";
  FileGroup files;
  onnx::write_model_file(files, test_case.model, path);
  files.commit();
  return tools::run_in_onnx_runtime({python, path, folder.path(), {test_case.inputs}})
      .outputs.at(0);
}

}  // namespace onnxc::tools::debug
