#include "tools/cli/invocation.h"

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "api/compile/save.h"
#include "base/support/file.h"
#include "base/support/random_streams.h"
#include "base/support/text.h"
#include "runtime/exec/perf_map.h"
#include "tools/cli/values.h"

namespace onnxc::tools::cli {
namespace {

bool is_program(const std::string& path) {
  if (api::is_named_onnx(path)) return false;
  if (lower_case(path).ends_with(".oxc")) return true;  // Without the magic, a damaged one.
  // Reading it as a model reports any error.
  const std::string start = try_read_start(path, sizeof(uint64_t)).value_or("");
  return runtime::has_program_magic(std::as_bytes(std::span(start)));
}

void protect(const onnx::ModelFiles& source, const Arguments& arguments) {
  as_usage_error([&] {
    api::refuse_to_overwrite(source, arguments.output_path);
    api::refuse_to_overwrite(source, arguments.trace_path);
  });
}

std::vector<InputSet> sets_for(const plan::Plan& plan, std::span<const GivenInputs> given) {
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

Invocation open_program(const Arguments& arguments, const api::RunOptions& options) {
  const Stopwatch loading;
  const auto program = api::load_program(arguments.model, options);
  Invocation invocation = {.seconds = loading.seconds()};
  const plan::Plan& plan = program->plan();
  check_function(arguments.function, plan.name);
  invocation.input_sets = sets_for(plan, read_inputs(arguments, slots_of(plan)));
  invocation.session = std::make_shared<const api::Session>(program, options);
  return invocation;
}

Invocation open_model(const Arguments& arguments, const api::Options& options) {
  Progress progress(arguments.diagnostics);
  progress.begin("reading the model");
  const Stopwatch reading;
  onnx::ModelFiles source = read_model(arguments);
  Invocation invocation = {.compiled = true, .seconds = reading.seconds()};
  const onnx::Graph& graph = source.model.graph;
  check_function(arguments.function, graph.name);
  const std::vector<GivenInputs> given =
      read_inputs(arguments, slots_of(graph, options.compile.import.kept_inputs));

  const Stopwatch compiling;
  api::Model model(std::move(source), progress.watching(options));
  const api::Variant variant = {.given_inputs = names_in(given)};
  if (arguments.trace_steps) {
    api::Compilation made = model.compile({.note_places = true}, variant);
    invocation.places = std::move(made.places);
    invocation.session = std::make_shared<const api::Session>(
        api::load_program(std::move(made.executable)), options.run);
  } else {
    const Reporter reporter(arguments.diagnostics);
    invocation.session =
        model.session(variant, [&](std::string_view text) { reporter.remark(text); });
  }
  invocation.seconds += compiling.seconds();
  invocation.cached = model.cache_hits() != 0;
  invocation.input_sets = sets_for(invocation.session->plan(), given);
  return invocation;
}

}  // namespace

bool names_program(const Arguments& arguments) {
  if (!is_program(arguments.model)) return false;
  protect({.path = arguments.model}, arguments);
  const std::vector<std::string> flags(arguments.compile_flags.begin(),
                                       arguments.compile_flags.end());
  if (flags.empty()) return true;
  throw UsageError(fmt::format("'{}' is compiled already, so {} cannot apply", arguments.model,
                               join(flags, " and ")));
}

onnx::ModelFiles read_model(const Arguments& arguments) {
  onnx::ModelFiles source = onnx::read_model_files(arguments.model);
  protect(source, arguments);
  return source;
}

Invocation prepare_invocation(const Arguments& arguments) {
  api::Options options = arguments.options;
  // The command is the whole process, so its seed is the process's, as ONNX Runtime's is.
  if (const auto seed = std::exchange(options.run.seed, std::nullopt)) set_seed(*seed);
  Invocation invocation = names_program(arguments) ? open_program(arguments, options.run)
                                                   : open_model(arguments, options);
  if (arguments.perf_map)
    runtime::write_perf_map(*invocation.session->program(), runtime::perf_map_path());
  return invocation;
}

}  // namespace onnxc::tools::cli
