#include "tools/references/onnx_runtime.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "base/support/text.h"
#include "tools/references/exchange.h"
#include "tools/references/process.h"

namespace onnxc::tools {

extern const char* const kRunOnnxRuntimePy;  // The build embeds it.

namespace {

namespace fs = std::filesystem;

// The script's exit statuses.
constexpr int kMissing = 70;
constexpr int kRefused = 71;

[[noreturn]] void report_missing(const std::string& python) {
  throw EngineMissing(fmt::format("'{}' is no Python that has onnxruntime", python),
                      "Install it with pip, or name another Python with --python or ONNXC_PYTHON.");
}

std::string plugin_path() {
  const fs::path path =
      fs::read_symlink(own_executable()).parent_path().parent_path() / "lib/libonnxc_ort.so";
  if (!fs::exists(path))
    throw EngineMissing("this onnxc was built without the provider", "Run `make`.");
  return path;
}

// For each run, the names and the values.
RuntimeValue as_one_value(const std::vector<GivenInputs>& sets) {
  std::vector<RuntimeValue> runs;
  for (const GivenInputs& set : sets) {
    std::vector<std::string> names;
    std::vector<RuntimeValue> values;
    for (const auto& [name, value] : set) {
      names.push_back(name);
      values.push_back(value.value_or(RuntimeValue::none()));
    }
    runs.push_back(RuntimeValue::sequence(
        {Tensor::of_strings({std::ssize(names)}, names), RuntimeValue::sequence(values)}));
  }
  return RuntimeValue::sequence(std::move(runs));
}

// Short of memory, Python and the libraries that it loads end in many ways. Only a refusal is sure.
EngineError::Cause cause_of(const ProcessResult& result) {
  using Cause = EngineError::Cause;
  if (result.end == ProcessResult::End::Exited)
    return result.code == kRefused ? Cause::Refused : Cause::Starved;
  const bool is_own_bug = result.code == SIGSEGV || result.code == SIGFPE ||
                          (result.code == SIGABRT && !RE2::PartialMatch(result.output, "alloc"));
  return is_own_bug ? Cause::Crashed : Cause::Starved;
}

[[noreturn]] void report_failure(const ProcessResult& result) {
  constexpr std::string_view kMark = "failure: ";
  const size_t start = result.output.find(kMark);
  if (start == std::string::npos) {
    const std::vector<std::string_view> lines = split(result.output, "\n");
    throw EngineError(fmt::format("ONNX Runtime ended with {}{}{}", result.ending(),
                                  lines.empty() ? "" : "\n", lines.empty() ? "" : lines.back()),
                      "", cause_of(result));
  }
  std::string message = result.output.substr(start + kMark.size());
  message.erase(message.find_last_not_of('\n') + 1);
  // Its code, and the places in its own source.
  RE2::Replace(&message, R"(^\[ONNXRuntimeError\] : \d+ : )", "");
  RE2::GlobalReplace(&message, R"(/\S+\.(cc|h):\d+ [^(]*\(.*?\)( const)?( \[with [^\]]*\])? )", "");
  RE2::Replace(&message, R"(Load model from .* failed:)", "");
  std::string op_type;
  for (const char* pattern : {R"(while running (\w+) node)", R"(implementation for (\w+)\()",
                              R"(Op \((\w+)\))", R"(No Op registered for (\w+))",
                              R"((\w+)\(-?\d+\) is not a registered)", R"(\((\w+), opset \d+\))"}) {
    if (op_type.empty()) RE2::PartialMatch(message, pattern, &op_type);
  }
  throw EngineError("ONNX Runtime: " + message, op_type, cause_of(result));
}

}  // namespace

std::string python_for_engines(const std::string& given) {
  if (!given.empty()) return given;
  const char* variable = std::getenv("ONNXC_PYTHON");
  return variable == nullptr || *variable == '\0' ? kDefaultPython : variable;
}

OnnxRuntimeAnswer run_in_onnx_runtime(const OnnxRuntimeRequest& request) {
  const std::string python = python_for_engines(request.python);
  if (!find_program(python)) report_missing(python);
  const std::string inputs = request.folder + "/onnxruntime.inputs";
  const std::string outputs = request.folder + "/onnxruntime.outputs";
  write_exchange_file(inputs, as_one_value(request.inputs));
  // Python would look for modules in the working folder, which may hold anything.
  const std::string script =
      std::string("import sys; sys.path = [p for p in sys.path if p]\n") + kRunOnnxRuntimePy;
  const ProcessResult result = run_process(
      {.argv = {python, "-c", script, request.model_path, inputs, outputs,
                request.through_provider ? plugin_path() : "", request.optimize ? "1" : "0",
                std::to_string(request.threads), fmt::format("{}", request.timing_seconds)},
       .log_path = request.folder + "/onnxruntime.log",
       .environment = {"ORT_DISABLE_TELEMETRY=1", "OPENBLAS_NUM_THREADS=1"}});
  fs::remove(inputs);
  if (result.end == ProcessResult::End::Exited && result.code == kMissing) report_missing(python);
  if (!result.succeeded()) report_failure(result);

  const RuntimeValue answer = read_exchange_file(outputs);
  fs::remove(outputs);
  OnnxRuntimeAnswer unpacked = {.milliseconds = answer.items()[1].tensor().to_floats().front()};
  for (const RuntimeValue& run : answer.items()[0].items())
    unpacked.outputs.emplace_back(run.items().begin(), run.items().end());
  return unpacked;
}

}  // namespace onnxc::tools
