// A library of custom operators for ONNX Runtime: test.custom's Twice doubles a tensor of floats,
// and so does its version of com.microsoft's QuickGelu.
#include <onnxruntime_c_api.h>

namespace {

const OrtApi* api = nullptr;

OrtStatus* twice(void*, OrtKernelContext* context) {
  const OrtValue* input = nullptr;
  OrtValue* output = nullptr;
  ONNXTensorElementDataType type = {};
  const int64_t* shape = nullptr;
  size_t rank = 0;
  size_t bytes = 0;
  const void* from = nullptr;
  void* to = nullptr;
  if (auto* failure = api->KernelContext_GetInput(context, 0, &input)) return failure;
  if (auto* failure = api->GetTensorElementTypeAndShapeDataReference(input, &type, &shape, &rank))
    return failure;
  if (auto* failure = api->KernelContext_GetOutput(context, 0, shape, rank, &output))
    return failure;
  if (auto* failure = api->GetTensorSizeInBytes(input, &bytes)) return failure;
  if (auto* failure = api->GetTensorData(input, &from)) return failure;
  if (auto* failure = api->GetTensorMutableData(output, &to)) return failure;
  for (size_t i = 0; i < bytes / sizeof(float); ++i)
    static_cast<float*>(to)[i] = 2 * static_cast<const float*>(from)[i];
  return nullptr;
}

OrtCustomOp describe_twice() {
  OrtCustomOp op = {.version = ORT_API_VERSION};
  op.GetName = [](const OrtCustomOp*) { return "Twice"; };
  op.GetExecutionProviderType = [](const OrtCustomOp*) { return "CPUExecutionProvider"; };
  op.GetInputTypeCount = op.GetOutputTypeCount = [](const OrtCustomOp*) { return size_t{1}; };
  op.GetInputType = op.GetOutputType = [](const OrtCustomOp*, size_t) {
    return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
  };
  op.GetInputCharacteristic =
      op.GetOutputCharacteristic = [](const OrtCustomOp*, size_t) { return INPUT_OUTPUT_REQUIRED; };
  op.GetInputMemoryType = [](const OrtCustomOp*, size_t) { return OrtMemTypeDefault; };
  op.CreateKernelV2 = [](const OrtCustomOp*, const OrtApi*, const OrtKernelInfo*, void** kernel) {
    *kernel = nullptr;
    return static_cast<OrtStatus*>(nullptr);
  };
  op.KernelComputeV2 = twice;
  op.KernelDestroy = [](void*) {};
  return op;
}

OrtCustomOp describe_quick_gelu() {
  OrtCustomOp op = describe_twice();
  op.GetName = [](const OrtCustomOp*) { return "QuickGelu"; };
  return op;
}

OrtStatus* add(OrtSessionOptions* options, const char* domain_name, const OrtCustomOp& op) {
  OrtCustomOpDomain* domain = nullptr;
  if (auto* failure = api->CreateCustomOpDomain(domain_name, &domain)) return failure;
  if (auto* failure = api->CustomOpDomain_Add(domain, &op)) return failure;
  return api->AddCustomOpDomain(options, domain);
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): ONNX Runtime's name.
extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  static const OrtCustomOp kTwice = describe_twice();
  static const OrtCustomOp kQuickGelu = describe_quick_gelu();
  api = base->GetApi(ORT_API_VERSION);
  if (auto* failure = add(options, "test.custom", kTwice)) return failure;
  return add(options, "com.microsoft", kQuickGelu);
}
