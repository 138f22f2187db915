#include "tools/references/iree.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/support/file.h"
#include "base/tensor/npy.h"
#include "base/tensor/raw.h"
#include "tools/references/onnx_runtime.h"
#include "tools/references/process.h"

namespace onnxc::tools {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kOldestOpset = 17;  // IREE's guide says to convert older models.

std::string tool_path(const IreeOptions& options, const std::string& tool) {
  const fs::path python = find_program(python_for_engines(options.python)).value_or("/");
  for (const std::string& name : {(python.parent_path() / tool).native(), tool})
    if (const std::optional<std::string> found = find_program(name)) return *found;
  throw EngineMissing(fmt::format("there is no program {}", tool),
                      "Install iree-base-compiler, iree-base-runtime and onnx with pip.");
}

// The line that says most: the compiler's first error, a failed assertion, a status of the runtime,
// or Python's last exception.
std::string first_error(const ProcessResult& result) {
  for (const char* pattern :
       {R"((?m)(?:^|: )error: (.+)$)", R"((Assertion .+ failed))", R"((LLVM ERROR: .+))",
        R"((?m)\b([A-Z_]{6,}; .+)$)", R"((?s).*\n([\w.]+(?:Error|Exception)\b[^\n]*))"}) {
    if (std::string found; RE2::PartialMatch(result.output, RE2(pattern, RE2::Latin1), &found))
      return found.substr(0,
                          found.find(": %"));  // The operation's text follows, and is in the log.
  }
  return result.output.find("Stack dump") == std::string::npos ? "it ended with " + result.ending()
                                                               : "it crashed";
}

std::string blamed_operator(const std::string& output) {
  std::string op_type;
  RE2::PartialMatch(output, RE2(R"re(error: [^\n]*\n[^\n]*"onnx\.(\w+)")re", RE2::Latin1),
                    &op_type);
  return op_type;
}

// Its integers have no sign.
std::string type_in_a_spec(DType dtype) {
  if (dtype == DType::Bool) return "i1";
  return is_integer(dtype) ? fmt::format("i{}", bit_width(dtype)) : std::string(name_of(dtype));
}

Tensor with_declared_sign(const Tensor& tensor, std::optional<DType> declared) {
  if (!declared || !is_integer(*declared) || !is_integer(tensor.dtype()) ||
      bit_width(*declared) != bit_width(tensor.dtype()))
    return tensor;
  return from_raw_bytes(*declared, tensor.extents(), raw_bytes(tensor));
}

class Iree final : public Runner {
 public:
  Iree(IreeOptions options, const onnx::ModelFiles& source, std::string folder)
      : options_(std::move(options)),
        model_(source.model),
        path_(source.path),
        folder_(std::move(folder)) {}

  void import() override {
    std::vector<std::string> flags = {fs::absolute(path_), "-o", folder_ + "/model.mlir"};
    const auto is_old = [](const onnx::Opset& opset) {
      return opset.domain.empty() && opset.version < kOldestOpset;
    };
    if (std::any_of(model_.opsets.begin(), model_.opsets.end(), is_old))
      flags.push_back(fmt::format("--opset-version={}", kOldestOpset));
    call("iree-import-onnx", flags);
  }

  void compile() override {
    std::vector<std::string> flags = {folder_ + "/model.mlir",
                                      "-o",
                                      folder_ + "/model.vmfb",
                                      "--iree-hal-target-backends=" + options_.backend,
                                      "--mlir-elide-elementsattrs-if-larger=16",
                                      "--mlir-elide-resource-strings-if-larger=16"};
    if (options_.backend == "llvm-cpu")
      flags.push_back("--iree-llvmcpu-target-cpu=" + options_.target_cpu);
    for (const std::string& flag : options_.compile_flags)
      flags.push_back(flag.starts_with('-') ? flag : "--" + flag);
    call("iree-compile", flags);
  }

  std::vector<std::vector<RuntimeValue>> run(const std::vector<GivenInputs>& sets) override {
    std::vector<std::vector<RuntimeValue>> outputs;
    for (const GivenInputs& inputs : sets) outputs.push_back(run_once(inputs));
    return outputs;
  }

  double milliseconds(const GivenInputs& inputs, double seconds) override {
    std::vector<std::string> flags = run_flags(inputs);
    flags.insert(flags.end(),
                 {"--function=" + model_.graph.name, "--time_unit=ms", "--benchmark_format=csv",
                  fmt::format("--benchmark_min_time={}s", seconds)});
    double time = 0;
    if (!RE2::PartialMatch(call("iree-benchmark-module", flags), R"(real_time",\d+,([^,]+),)",
                           &time))
      throw EngineError("iree-benchmark-module printed no time", "");
    return time;
  }

 private:
  std::string call(const std::string& tool, std::vector<std::string> flags) const {
    flags.insert(flags.begin(), tool_path(options_, tool));
    ProcessResult result = run_process({.argv = std::move(flags),
                                        .log_path = fmt::format("{}/{}.log", folder_, tool),
                                        .environment = {"OPENBLAS_NUM_THREADS=1"}});
    if (!result.succeeded())
      throw EngineError(fmt::format("{}: {}", tool, first_error(result)),
                        blamed_operator(result.output));
    return std::move(result.output);
  }

  std::vector<std::string> run_flags(const GivenInputs& inputs) const {
    std::vector<std::string> flags = {"--module=" + folder_ + "/model.vmfb",
                                      "--device=" + options_.device};
    if (options_.threads > 0)
      flags.push_back(fmt::format("--task_topology_group_count={}", options_.threads));
    for (const InputSlot& slot : slots_of(model_.graph)) {
      const auto given = inputs.find(slot.name);
      if (given == inputs.end() || !given->second) continue;
      if (!given->second->is_tensor() || slot.dtype == DType::String)
        throw EngineError("iree-run-module takes no strings, sequences, maps or optionals", "");
      const Tensor& tensor = given->second->tensor();
      const std::string path = fmt::format("{}/input.{}.bin", folder_, flags.size());
      write_file(path, raw_bytes(tensor));
      std::string spec = "--input=";
      for (const int64_t extent : tensor.extents()) spec += fmt::format("{}x", extent);
      flags.push_back(fmt::format("{}{}=@{}", spec, type_in_a_spec(tensor.dtype()), path));
    }
    return flags;
  }

  std::vector<RuntimeValue> run_once(const GivenInputs& inputs) const {
    const auto path_of = [&](size_t output) {
      return fmt::format("{}/output.{}.npy", folder_, output);
    };
    const std::vector<onnx::ValueInfo>& declared = model_.graph.outputs;
    std::vector<std::string> flags = run_flags(inputs);
    for (size_t i = 0; i < declared.size(); ++i) flags.push_back("--output=@" + path_of(i));
    call("iree-run-module", flags);
    std::vector<RuntimeValue> outputs;
    for (size_t i = 0; i < declared.size(); ++i)
      outputs.emplace_back(
          with_declared_sign(read_npy(path_of(i)).at(0), declared[i].type.dtype).copy());
    return outputs;
  }

  IreeOptions options_;
  const onnx::Model& model_;
  std::string path_;
  std::string folder_;
};

}  // namespace

void check_iree_tools(const IreeOptions& options) {
  for (const char* tool : {"iree-import-onnx", "iree-compile", "iree-run-module"})
    tool_path(options, tool);
}

std::unique_ptr<Runner> make_iree_runner(IreeOptions options, const onnx::ModelFiles& source,
                                         std::string folder) {
  return std::make_unique<Iree>(std::move(options), source, std::move(folder));
}

}  // namespace onnxc::tools
