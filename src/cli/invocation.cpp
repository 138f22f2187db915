#include "cli/invocation.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <string_view>

#include "cli/inputs.h"
#include "cli/model_file.h"
#include "cli/progress.h"
#include "compiler/cache.h"
#include "fallback/fallback.h"
#include "runtime/perf_map.h"

namespace onnxc::cli {
namespace {

using Need = InputSlot::Need;

std::vector<InputSlot> slots_of(const onnx::Graph& graph, const std::vector<std::string>& kept) {
  std::set<std::string_view> initialized;
  for (const onnx::NamedTensor& initializer : graph.initializers)
    initialized.insert(initializer.name);
  std::vector<InputSlot> slots;
  for (const onnx::ValueInfo& input : graph.inputs) {
    Need need = Need::Required;
    if (initialized.contains(input.name))
      need = std::count(kept.begin(), kept.end(), input.name) != 0 ? Need::Kept : Need::Folded;
    slots.push_back({input.name, need, input.type.containers, input.type.dtype});
  }
  return slots;
}

std::vector<InputSlot> slots_of(const plan::Plan& plan) {
  std::vector<InputSlot> slots;
  for (const plan::Port& port : plan.inputs) {
    const Need need = port.optional ? Need::Kept : Need::Required;
    slots.push_back({port.name, need, port.containers, port.dtype});
  }
  for (const std::string& name : plan.folded_inputs) slots.push_back({name, Need::Folded});
  return slots;
}

InputSet in_plan_order(const plan::Plan& plan, const GivenInputs& given) {
  for (const std::string& name : plan.folded_inputs) {
    if (!given.contains(name)) continue;
    throw Error({.kind = Kind::BadInput,
                 .message = fmt::format("input '{}' cannot be given: the program holds its "
                                        "initializer as a constant",
                                        name),
                 .advice = fmt::format("Compile the model with --keep-input {}.", name)});
  }
  InputSet inputs;
  for (const plan::Port& port : plan.inputs)
    inputs.push_back(given.contains(port.name) ? given.at(port.name) : std::nullopt);
  return inputs;
}

std::vector<InputSet> in_plan_order(const plan::Plan& plan, std::span<const GivenInputs> given) {
  std::vector<InputSet> sets;
  for (const GivenInputs& set : given) sets.push_back(in_plan_order(plan, set));
  return sets;
}

void check_function(const std::string& asked, const std::string& graph) {
  if (asked.empty() || graph.empty() || asked == graph) return;
  throw Error({.kind = Kind::BadInput,
               .message = fmt::format("the model has no function '{}'", asked),
               .advice = fmt::format("Give --function={}, or leave the flag out.", graph)});
}

Invocation load_program(const Arguments& arguments) {
  const Stopwatch loading;
  Invocation invocation{.program = Program::load(arguments.model, evaluator_fallback())};
  invocation.seconds = loading.seconds();
  const plan::Plan& plan = invocation.program->plan();
  check_function(arguments.function, plan.name);
  invocation.input_sets = in_plan_order(plan, read_inputs(arguments, slots_of(plan)));
  return invocation;
}

CacheOptions cache_for(const Arguments& arguments) {
  if (arguments.no_cache) return {};
  return cache_options_from_environment([reporter = Reporter(arguments.diagnostics)](
                                            std::string_view text) { reporter.remark(text); });
}

Invocation compile_model(const Arguments& arguments) {
  Progress progress(arguments.diagnostics);
  CompileOptions options = progress.watching(arguments.compile);
  progress.begin("reading the model");
  const Stopwatch reading;
  const onnx::ModelFiles source = read_model_to_keep(arguments);
  const onnx::Model& model = source.model;
  const double read_seconds = reading.seconds();

  check_function(arguments.function, model.graph.name);
  std::vector<std::string>& kept = options.define.kept_inputs;
  const std::vector<InputSlot> slots = slots_of(model.graph, kept);
  const std::vector<GivenInputs> given = read_inputs(arguments, slots);
  for (const InputSlot& slot : slots) {
    const auto gives_it = [&](const GivenInputs& set) { return set.contains(slot.name); };
    if (slot.need == Need::Folded && std::any_of(given.begin(), given.end(), gives_it))
      kept.push_back(slot.name);
  }

  const Stopwatch compiling;
  const auto [program, found] = load_or_compile(source, options, cache_for(arguments));
  return {.program = program,
          .input_sets = in_plan_order(program->plan(), given),
          .compiled = true,
          .cached = found,
          .seconds = read_seconds + compiling.seconds()};
}

}  // namespace

Invocation prepare_invocation(const Arguments& arguments) {
  Invocation invocation =
      names_program(arguments) ? load_program(arguments) : compile_model(arguments);
  invocation.pool =
      std::make_shared<ThreadPool>(arguments.threads > 0 ? arguments.threads : available_threads());
  if (arguments.perf_map) write_perf_map(*invocation.program, perf_map_path());
  return invocation;
}

}  // namespace onnxc::cli
