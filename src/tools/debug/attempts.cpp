#include "tools/debug/attempts.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "api/session/device.h"
#include "base/support/interruption.h"
#include "frontend/onnx/value_file.h"
#include "tools/debug/evaluation.h"

namespace onnxc::tools::debug {
namespace {

using End = ProcessResult::End;

constexpr int kShellCannotRun = 126;
constexpr int kShellCannotFind = 127;
constexpr double kEvaluatorSlowness = 10;

std::string fill_in(std::string_view command, const std::string& model, const std::string& inputs) {
  constexpr std::string_view kModel = "{model}";
  constexpr std::string_view kInputs = "{inputs}";
  std::string text;
  while (!command.empty()) {
    if (command.starts_with(kModel)) {
      text += shell_quoted(model);
      command.remove_prefix(kModel.size());
    } else if (command.starts_with(kInputs)) {
      text += shell_quoted(inputs);
      command.remove_prefix(kInputs.size());
    } else {
      text += command.front();
      command.remove_prefix(1);
    }
  }
  return text;
}

// The file does not say whether it holds a sequence, but only the right reading finds the name.
std::optional<RuntimeValue> read_output(const std::string& path, const std::string& name) {
  for (const std::vector<Container>& form : {std::vector<Container>(), {Container::Sequence}}) {
    const Outcome read = try_run([&] {
      const onnx::NamedValue file = onnx::read_value_file(path, form);
      return file.name == name ? std::vector{file.value} : std::vector<RuntimeValue>();
    });
    if (!read.outputs.empty()) return read.outputs.front();
  }
  return std::nullopt;
}

}  // namespace

Attempts::Attempts(AttemptOptions options)
    : options_(std::move(options)),
      model_path_(folder_.path() + "/model.onnx"),
      inputs_folder_(folder_.path() + "/inputs"),
      tool_(options_.command.empty() ? Tool::Run : Tool::Command) {}

std::optional<Failure> Attempts::find_failure(const TestCase& test_case) {
  // Without its card every model would fail alike.
  if (tool_ == Tool::Run) api::for_this_machine({options_.onnxc.run, options_.onnxc.compile});
  ProcessResult result = try_tool(test_case);
  if (tool_ == Tool::Command && result.end == End::Exited &&
      (result.code == kShellCannotRun || result.code == kShellCannotFind))
    throw Error(Kind::BadArgument, "the shell cannot run the command\n" + result.output);
  if (tool_ == Tool::Run && result.succeeded()) {
    tool_ = Tool::Bisect;
    if (const Reference& reference = options_.onnxc.reference; reference.onnx_runtime)
      try_run([&] { return run_in_onnx_runtime({}, reference.python); });  // Is it there at all?
    result = compare_at_leisure(test_case);
  }
  hangs_ = result.end == End::TimedOut;
  const std::vector<Failure> failures = failures_of(result);
  if (failures.empty()) return std::nullopt;
  signature_ = failures.front().signature;
  return failures.front();
}

bool Attempts::fails_alike(const TestCase& test_case) {
  const std::vector<Failure> failures = failures_of(try_tool(test_case));
  return std::any_of(failures.begin(), failures.end(),
                     [&](const Failure& failure) { return failure.signature == signature_; });
}

// The model has run to its end, so this is no hang, however long the evaluator takes.
ProcessResult Attempts::compare_at_leisure(const TestCase& test_case) {
  const double limit = std::exchange(options_.seconds, 0);
  const double start = coarse_seconds();
  ProcessResult result = try_tool(test_case);
  if (limit > 0) options_.seconds = std::max(limit, 2 * (coarse_seconds() - start));
  if (!found_only_nan(result.output)) return result;
  throw Error(
      {.kind = Kind::BadInput,
       .message = "the model does not fail, but an output is all NaN, as the reference's is",
       .advice = "Give other inputs. `onnxc run --trace` shows where the NaN begins."});
}

ProcessResult Attempts::compute_into(Values& values, const TestCase& test_case, bool compiled) {
  const std::string outputs = folder_.path() + "/outputs";
  std::vector<std::string> argv = {own_executable(),
                                   "run",
                                   model_path_,
                                   "--inputs",
                                   inputs_folder_,
                                   "--outputs",
                                   outputs,
                                   "--no-cache",
                                   "--diagnostics=json",
                                   "--output-max-element-count=0"};
  if (!compiled) argv.emplace_back("-O0");
  const ProcessResult result =
      execute(test_case, std::move(argv), options_.seconds * (hangs_ ? 1 : kEvaluatorSlowness));
  const std::vector<onnx::ValueInfo>& ports = test_case.model.graph.outputs;
  for (size_t i = 0; result.succeeded() && i < ports.size(); ++i) {
    if (auto value = read_output(fmt::format("{}/output_{}.pb", outputs, i), ports[i].name))
      values[ports[i].name] = std::move(*value);
  }
  return result;
}

Computed Attempts::compute(const TestCase& test_case) {
  // Up to the first node that differs, a program's values are right. Any other failure may come of
  // a wrong value, which must not be handed on as an input.
  Computed computed = {.succeeded = true};
  if (tool_ == Tool::Bisect && compute_into(computed.values, test_case, true).succeeded())
    return computed;
  const ProcessResult result = compute_into(computed.values, test_case, false);
  computed.succeeded = result.succeeded();
  if (computed.succeeded) return computed;

  if (const Reference& reference = options_.onnxc.reference;
      reference.onnx_runtime && result.end != End::TimedOut) {
    const Outcome engine =
        try_run([&] { return run_in_onnx_runtime(test_case, reference.python); });
    computed.values = by_name(test_case, engine.outputs);
    computed.succeeded = !engine.failed();
  }
  for (const Failure& failure : failures_in(result.output))
    computed.failing_nodes.insert(computed.failing_nodes.end(), failure.nodes.begin(),
                                  failure.nodes.end());
  return computed;
}

std::string Attempts::repeat_command(const std::string& model, const std::string& inputs) const {
  return tool_ == Tool::Command ? fill_in(options_.command, model, inputs)
                                : shell_command(onnxc_words(model, inputs));
}

std::vector<std::string> Attempts::onnxc_words(const std::string& model,
                                               const std::string& inputs) const {
  const BisectOptions& options = options_.onnxc;
  api::Options given = {.run = options.run, .compile = options.compile};
  given.compile.import = {};  // A test case has its sizes in its model.
  given.compile.dump_folder.clear();
  std::vector<std::string> words = {"onnxc", tool_ == Tool::Run ? "run" : "bisect", model,
                                    "--inputs", inputs};
  const auto add = [&](std::string_view flag, const auto& value) {
    words.push_back(fmt::format("--{}={}", flag, value));
  };
  for (std::string& flag : api::flags_of(given)) words.push_back(std::move(flag));
  if (tool_ == Tool::Run) return words;
  if (options.reference.onnx_runtime) add("reference", "onnxruntime");
  if (!options.reference.python.empty()) add("python", options.reference.python);
  if (options.tolerance) add("tolerance", *options.tolerance);
  return words;
}

ProcessResult Attempts::execute(const TestCase& test_case, std::vector<std::string> argv,
                                double seconds) {
  write_test_case(test_case, model_path_, inputs_folder_);
  ++count_;
  // A child that is killed leaves its own temporary files, so they lie in this folder too.
  return run_process({.argv = std::move(argv),
                      .log_path = folder_.path() + "/log",
                      .seconds = seconds > 0 ? seconds : kNoTimeLimit,
                      .environment = {"TMPDIR=" + folder_.path()}});
}

ProcessResult Attempts::try_tool(const TestCase& test_case) {
  if (tool_ == Tool::Command)
    return execute(test_case, {"/bin/sh", "-c", repeat_command(model_path_, inputs_folder_)},
                   options_.seconds);
  std::vector<std::string> argv = onnxc_words(model_path_, inputs_folder_);
  argv.front() = own_executable();
  argv.emplace_back("--diagnostics=json");
  if (tool_ == Tool::Run) {
    argv.insert(argv.end(), {"--no-cache", "--output-max-element-count=0"});
  } else {
    argv.emplace_back("--json");
  }
  return execute(test_case, std::move(argv), options_.seconds);
}

std::vector<Failure> Attempts::failures_of(const ProcessResult& result) const {
  const auto matches = [&](const std::string& text) {
    return text.find(options_.match) != std::string::npos;
  };
  if (tool_ == Tool::Command && !options_.match.empty()) {
    if (!matches(result.output)) return {};
    return {{"match", fmt::format("it prints '{}'", options_.match)}};
  }
  if (result.succeeded() || (tool_ == Tool::Bisect && found_only_nan(result.output))) return {};
  std::vector<Failure> failures;
  if (tool_ != Tool::Command && result.end == End::Exited) failures = failures_in(result.output);
  if (failures.empty()) failures = {{result.ending(), "it ends with " + result.ending()}};
  std::erase_if(failures, [&](const Failure& failure) { return !matches(failure.description); });
  return failures;
}

}  // namespace onnxc::tools::debug
