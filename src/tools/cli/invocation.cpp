#include "tools/cli/invocation.h"

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "api/compile/cache.h"
#include "api/compile/pipeline.h"
#include "base/support/file.h"
#include "base/support/random_streams.h"
#include "base/support/text.h"
#include "frontend/deferred/fallback.h"
#include "frontend/onnx/watched_files.h"
#include "runtime/exec/perf_map.h"
#include "runtime/format/oxc_file.h"
#include "tools/cli/console.h"
#include "tools/cli/values.h"

namespace onnxc::tools::cli {
namespace {

// A program is native code, so a file that is named as a model is never taken for one.
bool is_program(const std::string& path) {
  if (is_named_onnx(path)) return false;
  if (lower_case(path).ends_with(".oxc")) return true;  // Without the magic, a damaged one.
  // Reading it as a model reports any error.
  const std::string start = try_read_start(path, sizeof(uint64_t)).value_or("");
  return runtime::has_program_magic(std::as_bytes(std::span(start)));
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

Invocation load_program(const Arguments& arguments) {
  const Stopwatch loading;
  runtime::ProgramFile file = runtime::read_program(
      arguments.model, arguments.map ? runtime::Loading::Mapped : runtime::Loading::Checked);
  Invocation invocation{
      .program = runtime::Program::load(std::move(file), frontend::evaluator_fallback())};
  invocation.seconds = loading.seconds();
  const plan::Plan& plan = invocation.program->plan();
  check_function(arguments.function, plan.name);
  invocation.input_sets = sets_for(plan, read_inputs(arguments, slots_of(plan)));
  return invocation;
}

api::CacheOptions cache_for(const Arguments& arguments) {
  if (arguments.no_cache) return {};
  api::CacheOptions cache =
      api::cache_options_from_environment([reporter = Reporter(arguments.diagnostics)](
                                              std::string_view text) { reporter.remark(text); });
  cache.map = arguments.map;
  return cache;
}

Invocation compile_model(const Arguments& arguments) {
  Progress progress(arguments.diagnostics);
  api::CompileOptions options = progress.watching(arguments.compile);
  progress.begin("reading the model");
  const Stopwatch reading;
  const onnx::ModelFiles source = read_model_to_keep(arguments);
  const onnx::Model& model = source.model;
  const double read_seconds = reading.seconds();

  check_function(arguments.function, model.graph.name);
  std::vector<std::string>& kept = options.import.kept_inputs;
  const std::vector<InputSlot> slots = slots_of(model.graph, kept);
  const std::vector<GivenInputs> given = read_inputs(arguments, slots);
  for (const GivenInputs& set : given) keep_overridden(model.graph, set, kept);

  if (arguments.trace_steps) {
    api::Compilation open = api::compile(model, options, {.note_places = true});
    const auto program =
        runtime::Program::load(std::move(open.executable), frontend::evaluator_fallback());
    onnx::require_intact(source.files);
    return {.program = program,
            .input_sets = sets_for(program->plan(), given),
            .compiled = true,
            .places = std::move(open.places)};
  }
  const Stopwatch compiling;
  const auto [program, found] = api::load_or_compile(source, options, cache_for(arguments));
  return {.program = program,
          .input_sets = sets_for(program->plan(), given),
          .compiled = true,
          .cached = found,
          .seconds = read_seconds + compiling.seconds()};
}

}  // namespace

bool is_named_onnx(const std::string& path) { return lower_case(path).ends_with(".onnx"); }

bool names_program(const Arguments& arguments) {
  if (!is_program(arguments.model)) return false;
  if (arguments.compile_flags.empty()) return true;
  throw UsageError(fmt::format("'{}' is compiled already, so {} cannot apply", arguments.model,
                               join(arguments.compile_flags, " and ")));
}

onnx::ModelFiles read_model_to_keep(const Arguments& arguments) {
  onnx::ModelFiles source = onnx::read_model_files(arguments.model);
  const bool traces = !arguments.trace_path.empty();
  const std::string& written = traces ? arguments.trace_path : arguments.output_path;
  for (const std::string& path : source.data_paths) {
    if (is_same_file(path, written)) {
      throw UsageError(fmt::format("{} '{}' would overwrite the model's external data",
                                   traces ? "--trace" : "-o", written));
    }
  }
  return source;
}

Invocation prepare_invocation(const Arguments& arguments) {
  Invocation invocation =
      names_program(arguments) ? load_program(arguments) : compile_model(arguments);
  invocation.pool =
      std::make_shared<ThreadPool>(arguments.threads > 0 ? arguments.threads : available_threads());
  if (arguments.seed) set_seed(*arguments.seed);
  if (arguments.perf_map) runtime::write_perf_map(*invocation.program, runtime::perf_map_path());
  return invocation;
}

}  // namespace onnxc::tools::cli
