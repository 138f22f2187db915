#include "tools/references/onnx_runtime.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <csignal>
#include <filesystem>

#include "base/support/file.h"
#include "base/support/posix.h"
#include "base/support/text.h"
#include "base/tensor/npy.h"
#include "base/tensor/raw.h"
#include "tools/inputs/json.h"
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

// The arrays of a value go into a .npy file, and JSON says how they make it up: see the script.
class ValueWriter {
 public:
  explicit ValueWriter(const std::string& path) : file_(path) {}

  Json add(const RuntimeValue& value) {
    if (value.is_tensor()) return add_tensor(value.tensor());
    Json items = Json::array();
    for (const RuntimeValue& item : value.items()) items.push_back(add(item));
    if (value.is(Container::Sequence)) return items;
    return {{value.is(Container::Map) ? "map" : "optional", items}};
  }
  void commit() { file_.commit(); }

 private:
  Json add_tensor(const Tensor& tensor) {
    if (tensor.dtype() == DType::String) {
      const auto strings = tensor.elements<std::string>();
      return {{"shape", tensor.extents()},
              {"strings", std::vector(strings.begin(), strings.end())}};
    }
    if (!numpy_has(tensor.dtype())) {
      const Tensor bytes = Tensor::borrow(DType::U8, {tensor.byte_size()}, tensor.bytes(), nullptr);
      return {{"shape", tensor.extents()}, {"type", tensor.dtype()}, {"bytes", add_tensor(bytes)}};
    }
    const std::string array = to_npy(tensor);
    file_.write(std::as_bytes(std::span(array)));
    return {{"array", count_++}};
  }

  AtomicFile file_;
  int64_t count_ = 0;
};

void write_feeds(const std::vector<GivenInputs>& sets, const std::string& stem) {
  ValueWriter arrays(stem + ".npy");
  Json runs = Json::array();
  for (const GivenInputs& set : sets) {
    Json& feed = runs.emplace_back(Json::array());
    for (const auto& [name, value] : set)
      feed.push_back(Json::array({name, arrays.add(value.value_or(RuntimeValue::none()))}));
  }
  arrays.commit();
  try {
    write_file(stem + ".json", runs.dump());
  } catch (const Json::type_error&) {
    throw EngineError("ONNX Runtime: its Python package takes only names and strings in UTF-8", "");
  }
}

RuntimeValue value_of(const Json& json, const std::vector<Tensor>& arrays) {
  if (json.is_array()) {
    std::vector<RuntimeValue> items;
    for (const Json& item : json) items.push_back(value_of(item, arrays));
    return RuntimeValue::sequence(std::move(items));
  }
  if (json.contains("array")) return arrays.at(json["array"]);
  if (json.contains("strings")) return Tensor::of_strings(json.at("shape"), json["strings"]);
  if (json.contains("bytes"))
    return from_raw_bytes(json.at("type"), json.at("shape"),
                          raw_bytes(value_of(json["bytes"], arrays).tensor()));
  const RuntimeValue all = value_of(json.front(), arrays);
  const std::span<const RuntimeValue> items = all.items();
  if (json.contains("map")) return RuntimeValue::map(items[0].tensor(), items[1].tensor());
  return items.empty() ? RuntimeValue::none() : RuntimeValue::some(items[0]);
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
  return given.empty() ? environment_variable("ONNXC_PYTHON", kDefaultPython) : given;
}

OnnxRuntimeAnswer run_in_onnx_runtime(const OnnxRuntimeRequest& request) {
  const std::string python = python_for_engines(request.python);
  if (!find_program(python)) report_missing(python);
  const std::string inputs = request.folder + "/onnxruntime.inputs";
  const std::string outputs = request.folder + "/onnxruntime.outputs";
  write_feeds(request.inputs, inputs);
  // Python would look for modules in the working folder, which may hold anything.
  const std::string script =
      std::string("import sys; sys.path = [p for p in sys.path if p]\n") + kRunOnnxRuntimePy;
  const ProcessResult result = run_process(
      {.argv = {python, "-c", script, request.model_path, inputs, outputs,
                request.through_provider ? plugin_path() : "", request.optimize ? "1" : "0",
                std::to_string(request.threads), fmt::format("{}", request.timing_seconds)},
       .log_path = request.folder + "/onnxruntime.log",
       .environment = {"ORT_DISABLE_TELEMETRY=1", "OPENBLAS_NUM_THREADS=1"}});
  for (const char* ending : {".json", ".npy"}) fs::remove(inputs + ending);
  if (result.end == ProcessResult::End::Exited && result.code == kMissing) report_missing(python);
  if (!result.succeeded()) report_failure(result);

  const RuntimeValue answer = value_of(Json::parse(MappedFile::open(outputs + ".json")->text()),
                                       read_npy(outputs + ".npy"));
  for (const char* ending : {".json", ".npy"}) fs::remove(outputs + ending);
  OnnxRuntimeAnswer unpacked = {.milliseconds = answer.items()[1].tensor().to_floats().front()};
  for (const RuntimeValue& run : answer.items()[0].items())
    unpacked.outputs.emplace_back(run.items().begin(), run.items().end());
  return unpacked;
}

}  // namespace onnxc::tools
