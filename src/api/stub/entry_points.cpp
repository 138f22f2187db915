// The entry points of a model's shared library: onnxc_load_embedded, and those of onnx-mlir.
#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <cerrno>
#include <cstdio>

#include "api/session/c_api.h"
#include "api/stub/om_tensor.h"
#include "api/stub/stub_layout.h"
#include "base/support/diagnostic.h"
#include "base/support/posix.h"
#include "base/support/text.h"
#include "runtime/exec/ports.h"
#include "runtime/format/oxc_file.h"

// Exports `function` a second time, under the name that will hold the tag.
#define ONNXC_TAGGED_TWIN(function)                                               \
  extern "C" decltype(function) function##_twin asm(#function "_" ONNXC_STUB_TAG) \
      __attribute__((alias(#function)))

// In assembly, so that the compiler knows neither its size nor its values.
asm(".pushsection " ONNXC_STUB_SECTION
    ", \"a\"\n"
    ".balign 64\n"
    ".globl kOnnxcContents\n"
    ".hidden kOnnxcContents\n"
    "kOnnxcContents: .zero 64\n"
    ".popsection\n"
    ".pushsection " ONNXC_STUB_CODE_SECTION
    ", \"ax\"\n"
    ".zero 64\n"
    ".popsection");
extern "C" [[gnu::visibility("hidden")]] const std::byte kOnnxcContents[];

namespace onnxc::api::stub {
namespace {

static_assert(sizeof(StubContents) <= 64);

// What `onnxc compile --emit so` has put into this library.
const StubContents& contents() { return *reinterpret_cast<const StubContents*>(kOnnxcContents); }

const char* text(uint64_t StubContents::* which) {
  return reinterpret_cast<const char*>(kOnnxcContents + contents().*which);
}

std::shared_ptr<const runtime::Program> load_own_program(const RunOptions& options) {
  try {
    return load_program({kOnnxcContents + contents().program, contents().program_bytes},
                        kOnnxcContents + contents().code, options);
  } catch (const Error& error) {
    Dl_info library = {};
    if (::dladdr(kOnnxcContents, &library) == 0) throw;
    throw runtime::loading_error(error, library.dli_fname);
  }
}

constexpr const char* kEntry = "run_main_graph";

// The interface has no options. For threads, OpenMP's variable is what its users set.
RunOptions options_from_environment() {
  const auto setting = [](const char* name) {
    return Setting{name, environment_variable(name, "0")};
  };
  return {.threads = parse_number<int>(environment_variable("OMP_NUM_THREADS")).value_or(0),
          .timeout = setting("ONNXC_TIMEOUT").number(),
          .map = setting("ONNXC_MAP").flag()};
}

const Session& session() {
  static const RunOptions kOptions = options_from_environment();
  static const Session kSession(load_own_program(kOptions), kOptions);
  return kSession;
}

// Either all inputs, or those that have no initializer.
std::vector<std::optional<RuntimeValue>> inputs_of(const OMTensorList& list,
                                                   const plan::Plan& plan) {
  const bool all = list.tensors.size() == plan.inputs.size();
  std::vector<std::string> needed;
  for (const plan::Port& port : plan.inputs)
    if (!port.optional) needed.push_back(port.name);
  if (!all && list.tensors.size() != needed.size()) {
    throw Error({.kind = Kind::BadInput,
                 .message = fmt::format("the model takes {} inputs, not {}", needed.size(),
                                        list.tensors.size()),
                 .expected = name_list(needed)});
  }
  std::vector<std::optional<RuntimeValue>> inputs(plan.inputs.size());
  auto next = list.tensors.begin();
  for (size_t i = 0; i < inputs.size(); ++i) {
    try {
      if (all || !plan.inputs[i].optional) inputs[i] = to_tensor(*next++);
    } catch (const Error& error) {
      throw runtime::unusable_input(plan.inputs[i], error);
    }
  }
  return inputs;
}

class Results final : public runtime::OutputMemory {
 public:
  explicit Results(size_t count) : tensors_(count) {}

  std::byte* for_output(size_t output, DType dtype, std::span<const int64_t> extents) override {
    if (bit_width(dtype) < 8) return nullptr;
    tensors_[output] = allocate_tensor(dtype, extents);
    return static_cast<std::byte*>(tensors_[output]->data);
  }

  OMTensorList* release(std::span<const RuntimeValue> outputs) {
    auto list = std::make_unique<OMTensorList>(std::vector<OMTensor*>(outputs.size()));
    for (size_t i = 0; i < outputs.size(); ++i)
      if (!tensors_[i]) tensors_[i] = copy_of(outputs[i].tensor());
    for (size_t i = 0; i < outputs.size(); ++i) list->tensors[i] = tensors_[i].release();
    return list.release();
  }

 private:
  std::vector<OwnedTensor> tensors_;
};

OMTensorList* run(const OMTensorList* inputs) {
  require_argument(inputs, "inputs");
  const plan::Plan& plan = session().plan();
  for (const plan::Port& port : plan.outputs) {
    if (port.containers.empty()) continue;
    throw Error({.kind = Kind::UnsupportedType,
                 .message = fmt::format("output '{}' is {}, and onnx-mlir's interface has only "
                                        "tensors",
                                        port.name, port.declared),
                 .advice = "Call this library through onnxc.h."});
  }
  Results results(plan.outputs.size());
  return results.release(session().run(inputs_of(*inputs, plan), &results));
}

const char* signature(const char* entry, uint64_t StubContents::* which) {
  if (entry == nullptr || *entry == '\0') return nullptr;
  const std::string_view name = entry;
  return name == kEntry || name == text(&StubContents::tagged_entry) ? text(which) : nullptr;
}

}  // namespace
}  // namespace onnxc::api::stub

onnxc_status* onnxc_load_embedded(const char* const* options, onnxc_program** program) {
  using namespace onnxc;
  using namespace onnxc::api;
  return status_of([&] {
    prepare_result(program, "program");
    const RunOptions parsed = parse_run_options(settings_of(options));
    *program = make_handle(std::make_shared<const Session>(stub::load_own_program(parsed), parsed));
  });
}
ONNXC_TAGGED_TWIN(onnxc_load_embedded);

using namespace onnxc;
using namespace onnxc::api;

extern "C" OMTensorList* run_main_graph(OMTensorList* inputs) {
  OMTensorList* outputs = nullptr;
  onnxc_status* status = status_of([&] { outputs = stub::run(inputs); });
  if (status == nullptr) return outputs;
  std::fprintf(stderr, "%s\n", onnxc_status_text(status));
  const bool memory = onnxc_status_diagnostic(status, 0)->kind == name_of(Kind::OutOfMemory);
  onnxc_status_destroy(status);
  errno = memory ? ENOMEM : EINVAL;
  return nullptr;
}
ONNXC_TAGGED_TWIN(run_main_graph);

const char* const* omQueryEntryPoints(int64_t* count) {
  const char* tagged = stub::text(&StubContents::tagged_entry);
  static const std::array<const char*, 3> kEntries = {stub::kEntry,
                                                      *tagged == '\0' ? nullptr : tagged};
  if (count != nullptr) *count = kEntries[1] == nullptr ? 1 : 2;
  return kEntries.data();
}
ONNXC_TAGGED_TWIN(omQueryEntryPoints);

const char* omInputSignature(const char* entry_point) {
  return stub::signature(entry_point, &StubContents::input_signature);
}
ONNXC_TAGGED_TWIN(omInputSignature);

const char* omOutputSignature(const char* entry_point) {
  return stub::signature(entry_point, &StubContents::output_signature);
}
ONNXC_TAGGED_TWIN(omOutputSignature);

const char* omCompilationInfo() { return stub::text(&StubContents::compilation_info); }
ONNXC_TAGGED_TWIN(omCompilationInfo);
