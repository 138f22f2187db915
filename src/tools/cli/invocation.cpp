#include "tools/cli/invocation.h"

#include <fmt/core.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string_view>
#include <system_error>
#include <thread>
#include <utility>

#include "api/compile/precision_choice.h"
#include "api/compile/save.h"
#include "base/support/file.h"
#include "base/support/random_streams.h"
#include "base/support/text.h"
#include "runtime/exec/perf_map.h"
#include "tools/cli/precision_reports.h"
#include "tools/cli/values.h"

namespace onnxc::tools::cli {
namespace {

// Tells the user what a long compile is doing. A short one prints nothing.
class Progress {
 public:
  explicit Progress(DiagnosticsForm form) : reporter_(form) {
    try {
      timer_ = std::jthread([this](const std::stop_token& stop) { wait_then_show(stop); });
    } catch (const std::system_error&) {
      return;  // Without the timer, the first stage to begin late is the first to be shown.
    }
  }

  void begin(std::string_view stage) {
    const std::lock_guard lock(mutex_);
    stage_ = stage;
    shown_ |= std::chrono::duration<double>(stopwatch_.seconds()) > kQuietTime;
    show();
  }

 private:
  static constexpr std::chrono::seconds kQuietTime{2};

  void wait_then_show(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    waiting_.wait_for(lock, stop, kQuietTime, [] { return false; });
    shown_ = !stop.stop_requested();
    show();
  }

  void show() const {
    if (shown_ && !stage_.empty())
      reporter_.remark(fmt::format("compiling [{:5.1f} s] {}", stopwatch_.seconds(), stage_));
  }

  Reporter reporter_;
  Stopwatch stopwatch_;
  std::mutex mutex_;
  std::condition_variable_any waiting_;  // It allocates, which the timer could not report.
  std::string stage_;
  bool shown_ = false;
  std::jthread timer_;  // Last, so that it stops before the rest is destroyed.
};

// onnx-mlir numbers the inputs that have no initializer.
void name_numbered_shapes(const Arguments& arguments, const onnx::Graph& graph,
                          frontend::ImportOptions& options) {
  if (arguments.numbered_shapes.empty()) return;
  std::vector<std::string> names;
  for (const InputSlot& slot : slots_of(graph))
    if (slot.need == InputSlot::Need::Required) names.push_back(slot.name);
  for (const auto& [number, shape] : arguments.numbered_shapes) {
    if (number >= std::ssize(names)) {
      throw Error(Kind::BadInput,
                  fmt::format("--shapeInformation names input {}, and the model has {}", number,
                              names.size()));
    }
    for (int64_t i = 0; i < std::ssize(names); ++i)
      if (number == i || number == kEveryInput) options.shapes.emplace_back(names[i], shape);
  }
}

bool is_program(const std::string& path) {
  if (api::is_named_onnx(path)) return false;
  if (lower_case(path).ends_with(".oxc")) return true;  // Without the magic, a damaged one.
  // Reading it as a model reports any error.
  const std::string start = try_read_start(path, sizeof(uint64_t)).value_or("");
  return runtime::has_program_magic(std::as_bytes(std::span(start)));
}

void protect(const onnx::ModelFiles& source, const Arguments& arguments) {
  as_usage_error([&] {
    for (const std::string& path : {arguments.output_path, arguments.trace_path}) {
      api::refuse_to_overwrite(source, path);
      api::refuse_to_overwrite_map(arguments.options.compile, path);
    }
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

Invocation open_program(const Arguments& arguments) {
  const api::RunOptions& options = arguments.options.run;
  const Stopwatch loading;
  const auto program = api::load_program(arguments.model, options);
  Invocation invocation = {.seconds = loading.seconds()};
  const plan::Plan& plan = program->plan();
  check_function(arguments.function, plan.name);
  invocation.input_sets = sets_for(plan, read_inputs(arguments, slots_of(plan)));
  invocation.session = std::make_shared<const api::Session>(program, options);
  return invocation;
}

Invocation compile_for_inputs(api::Model& model, const Arguments& arguments, double read_seconds) {
  const onnx::Graph& graph = model.source().model.graph;
  check_function(arguments.function, graph.name);
  const std::vector<GivenInputs> given =
      read_inputs(arguments, slots_of(graph, arguments.options.compile.import.kept_inputs));
  if (arguments.clipping) print(describe_clipping(model, given.front()));
  const Stopwatch compiling;
  Invocation invocation = {.compiled = true};
  const api::Variant variant = {.given_inputs = names_in(given)};
  if (arguments.trace_steps) {
    api::Compilation made = model.compile_to_run({.note_places = true}, variant);
    invocation.places = std::move(made.places);
    invocation.session = std::make_shared<const api::Session>(
        api::load_program(std::move(made.executable)), arguments.options.run);
  } else {
    const Reporter reporter(arguments.diagnostics);
    invocation.session =
        model.session(variant, [&](std::string_view text) { reporter.remark(text); });
  }
  invocation.seconds = read_seconds + compiling.seconds();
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

void with_model(const Arguments& arguments, const std::function<void(api::Model&)>& use) {
  Progress progress(arguments.diagnostics);
  progress.begin("reading the model");
  onnx::ModelFiles source = read_model(arguments);
  api::Options options = arguments.options;
  options.compile.progress = [&](std::string_view stage) { progress.begin(stage); };
  options.compile.warn = [&](std::string_view text) {
    Reporter(arguments.diagnostics).remark(text);
  };
  name_numbered_shapes(arguments, source.model.graph, options.compile.import);
  api::Model model(std::move(source), std::move(options));
  use(model);
}

Invocation prepare_invocation(Arguments arguments) {
  // The command is the whole process, so its seed is the process's, as ONNX Runtime's is.
  if (const auto seed = std::exchange(arguments.options.run.seed, std::nullopt)) set_seed(*seed);
  if (arguments.clipping && arguments.options.compile.precision_file.empty())
    throw UsageError("--clipping takes a model, and a precision map as --precision FILE");
  Invocation invocation;
  if (names_program(arguments)) {
    invocation = open_program(arguments);
  } else {
    const Stopwatch reading;
    with_model(arguments, [&](api::Model& model) {
      invocation = compile_for_inputs(model, arguments, reading.seconds());
    });
  }
  if (arguments.perf_map && invocation.session->plan().is_for_gpu)
    throw UsageError("--perf-map names code for the CPU, and a GPU's program has none");
  if (arguments.perf_map)
    runtime::write_perf_map(*invocation.session->program(), runtime::perf_map_path());
  return invocation;
}

}  // namespace onnxc::tools::cli
