#include "ort/fused_graph.h"

#include <fmt/core.h>

#include <utility>

#include "driver/driver.h"
#include "ort/values.h"

namespace onnxc::ort {
namespace {

std::shared_ptr<const Program> compile_graph(onnx::Model model, const Options& options,
                                             const std::function<void(std::string_view)>& warn) {
  const onnx::ModelFiles source = onnx::as_files(std::move(model));
  std::shared_ptr<const Program> program = compile_and_load(source, options, warn);

  // ONNX Runtime sizes each output's memory by the type that it has inferred.
  for (size_t i = 0; i < program->plan().outputs.size(); ++i) {
    const plan::Port& port = program->plan().outputs[i];
    if (port.containers.empty() && port.dtype == source.model.graph.outputs[i].type.dtype) continue;
    throw Error(Kind::TypeMismatch,
                fmt::format("'{}' has elements of {}, and ONNX Runtime expects {}", port.name,
                            name_of(port.dtype), port.declared));
  }
  return program;
}

class KernelOutputs final : public OutputMemory {
 public:
  KernelOutputs(Api api, OrtKernelContext* context) : api_(api), context_(context) {}

  OrtValue* make(size_t output, std::span<const int64_t> extents) const {
    return api_.get<OrtValue*>(api_->KernelContext_GetOutput, context_, output, extents.data(),
                               extents.size());
  }

  std::byte* for_output(size_t output, DType, std::span<const int64_t> extents) override {
    return static_cast<std::byte*>(
        api_.get<void*>(api_->GetTensorMutableData, make(output, extents)));
  }

 private:
  Api api_;
  OrtKernelContext* context_;
};

}  // namespace

FusedGraph::FusedGraph(Api api, onnx::Model model, const Options& options, bool in_body,
                       const std::function<void(std::string_view)>& warn)
    : OrtNodeComputeInfo{.ort_version_supported = ORT_API_VERSION}, api_(api) {
  try {
    session_.emplace(compile_graph(std::move(model), options, warn), options.run);
  } catch (const Error& error) {
    if (!in_body) throw;
    faults_ = error.diagnostics();
  }
  CreateState = [](OrtNodeComputeInfo*, OrtNodeComputeContext*, void** state) -> OrtStatus* {
    *state = nullptr;
    return nullptr;
  };
  ReleaseState = [](OrtNodeComputeInfo*, void*) {};
  Compute = [](OrtNodeComputeInfo* self, void*, OrtKernelContext* context) {
    const auto& fused = *static_cast<FusedGraph*>(self);
    return fused.api_.status_of([&] { fused.compute(context); });
  };
}

void FusedGraph::compute(OrtKernelContext* context) const {
  if (!session_) throw Error(faults_);
  std::vector<std::optional<Datum>> inputs(session_->plan().inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] =
        read_input(api_, api_.get<const OrtValue*>(api_->KernelContext_GetInput, context, i));
    let_one_element_be_a_scalar(session_->plan().inputs[i], inputs[i]);
  }
  KernelOutputs memory(api_, context);
  const std::vector<Datum> outputs = session_->run(inputs, &memory);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& tensor = outputs[i].tensor();
    if (tensor.dtype() == DType::String)
      write_strings(api_, tensor, memory.make(i, tensor.extents()));
  }
}

}  // namespace onnxc::ort
