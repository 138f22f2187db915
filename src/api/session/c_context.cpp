// The functions of onnxc.h that run a program.
#include <fmt/core.h>

#include <atomic>
#include <utility>

#include "api/session/c_api.h"
#include "api/session/session.h"
#include "runtime/cuda/device.h"
#include "runtime/exec/ports.h"

namespace onnxc::api {
namespace {

// A program for the CPU takes every address for the host's, and never opens the driver.
int device_of(const Session& session, const void* address, std::string_view kind,
              const plan::Port& port) {
  if (session.device() == kHostMemory || address == nullptr) return kHostMemory;
  const int device = runtime::cuda::device_of(address);
  if (device == kHostMemory || device == session.device()) return device;
  throw Error(
      Kind::BadInput,
      fmt::format("the memory of {} '{}' is on cuda://{}, and the program runs on cuda://{}", kind,
                  port.name, device, session.device()));
}

void require_gpu(const Session& session, std::string_view function) {
  if (session.device() != kHostMemory) return;
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("{} needs a GPU, and the program is for the CPU", function),
               .advice = "Compile the model with device=cuda."});
}

class OutputBuffers final : public runtime::OutputMemory {
 public:
  explicit OutputBuffers(const plan::Plan& plan)
      : plan_(plan), buffers_(plan.outputs.size()), on_gpu_(plan.outputs.size()) {}

  void set(size_t output, std::span<std::byte> buffer, bool on_gpu) {
    const plan::Port& port = plan_.outputs[output];
    if ((buffer.data() != nullptr || on_gpu) &&
        (!port.containers.empty() || port.dtype == DType::String)) {
      throw Error(Kind::BadInput, fmt::format("output '{}' is {}, which fits in no buffer",
                                              port.name, port.declared));
    }
    buffers_[output] = buffer;
    on_gpu_[output] = on_gpu;
  }

  bool is_on_gpu(size_t output) const override { return on_gpu_[output]; }

  std::byte* for_output(size_t output, DType dtype, std::span<const int64_t> extents) override {
    const std::span<std::byte> buffer = buffers_[output];
    const int64_t bytes = byte_size(dtype, element_count(extents));
    if (buffer.data() == nullptr || std::cmp_less_equal(bytes, buffer.size())) return buffer.data();
    throw Error({.kind = Kind::BadInput,
                 .message = fmt::format("the buffer for output '{}' is too small",
                                        plan_.outputs[output].name),
                 .found = fmt::format("{} bytes", buffer.size()),
                 .expected = fmt::format("{} bytes, for {}", bytes, describe(dtype, extents))});
  }

 private:
  const plan::Plan& plan_;
  std::vector<std::span<std::byte>> buffers_;
  std::vector<bool> on_gpu_;
};

RuntimeValue admitted(const Session& session, const plan::Port& port, const onnxc_value* value) {
  std::optional<RuntimeValue> input;
  try {
    if (value == nullptr) throw Error(Kind::BadInput, "it is a null pointer");
    input = to_runtime_value(*value);
  } catch (const Error& error) {
    throw runtime::unusable_input(port, error);
  }
  runtime::check_input(port, input);
  if (value->kind != ONNXC_TENSOR || value->type == ONNXC_STRING || value->bytes == 0)
    return std::move(*input);
  const int device = device_of(session, value->data, "input", port);
  if (device == kHostMemory) return std::move(*input);
  const Tensor& tensor = input->tensor();
  return Tensor::on_device(tensor.dtype(), tensor.extents(), value->data, nullptr, device);
}

}  // namespace
}  // namespace onnxc::api

// NOLINTNEXTLINE(readability-identifier-naming): C's name.
struct onnxc_context {
  std::shared_ptr<const onnxc::api::Session> session;
  decltype(onnxc_program::run) run;
  std::vector<std::optional<onnxc::RuntimeValue>> inputs;
  onnxc::api::OutputBuffers buffers;
  std::optional<onnxc::api::ValueViews> outputs;  // None unless the last run succeeded.
  onnxc::api::ValueViews kept;  // Outputs that a failed run may have had as inputs.
  std::optional<onnxc::runtime::cuda::Stream> stream;
  std::atomic<bool> cancelled = false;
};

using namespace onnxc;
using namespace onnxc::api;

onnxc_status* onnxc_context_create(const onnxc_program* program, onnxc_context** context) {
  return status_of([&] {
    prepare_result(context, "context");
    require_argument(program, "program");
    const plan::Plan& plan = program->session->plan();
    *context = new onnxc_context{program->session, program->run,
                                 std::vector<std::optional<RuntimeValue>>(plan.inputs.size()),
                                 OutputBuffers(plan)};
  });
}

void onnxc_context_destroy(onnxc_context* context) { delete context; }

onnxc_status* onnxc_set_input(onnxc_context* context, const char* name, const onnxc_value* value) {
  return status_of([&] {
    require_argument(context, "context");
    require_argument(name, "name");
    const size_t index = context->session->input_index(name);
    context->inputs[index].reset();  // A caller who overlooks a failure gets no stale answer.
    context->inputs[index] =
        admitted(*context->session, context->session->plan().inputs[index], value);
  });
}

void onnxc_clear_inputs(onnxc_context* context) {
  if (context == nullptr) return;
  for (std::optional<RuntimeValue>& input : context->inputs) input.reset();
}

onnxc_status* onnxc_set_output_buffer(onnxc_context* context, const char* name, void* data,
                                      size_t bytes) {
  return status_of([&] {
    require_argument(context, "context");
    require_argument(name, "name");
    const size_t index = context->session->output_index(name);
    if (data == nullptr && bytes != 0)
      throw Error(Kind::BadInput,
                  fmt::format("the buffer for output '{}' is a null pointer", name));
    const Session& session = *context->session;
    const int device = device_of(session, data, "output", session.plan().outputs[index]);
    context->buffers.set(index, {static_cast<std::byte*>(data), bytes}, device != kHostMemory);
  });
}

onnxc_status* onnxc_keep_output_on_gpu(onnxc_context* context, const char* name) {
  return status_of([&] {
    require_argument(context, "context");
    require_argument(name, "name");
    require_gpu(*context->session, "onnxc_keep_output_on_gpu");
    context->buffers.set(context->session->output_index(name), {}, true);
  });
}

onnxc_status* onnxc_set_stream(onnxc_context* context, void* stream) {
  return status_of([&] {
    require_argument(context, "context");
    context->stream.reset();
    if (stream == nullptr) return;
    require_gpu(*context->session, "onnxc_set_stream");
    context->stream = runtime::cuda::Stream{reinterpret_cast<uintptr_t>(stream)};
  });
}

onnxc_status* onnxc_run(onnxc_context* context) {
  return (context == nullptr ? run_context : context->run)(context);
}

onnxc_status* onnxc::api::run_context(onnxc_context* context) {
  return status_of([&] {
    require_argument(context, "context");
    if (context->outputs) context->kept = *std::exchange(context->outputs, std::nullopt);
    Cancellation cancellation(context->cancelled);
    cancellation.check();
    context->outputs.emplace(
        context->session->run(context->inputs, &context->buffers, nullptr, context->stream));
    context->kept = {};
  });
}

onnxc_status* onnxc_get_output(const onnxc_context* context, const char* name,
                               const onnxc_value** value) {
  return status_of([&] {
    prepare_result(value, "value");
    require_argument(context, "context");
    require_argument(name, "name");
    const size_t index = context->session->output_index(name);
    if (!context->outputs) {
      throw Error(Kind::BadArgument,
                  fmt::format("output '{}' has no value until a run has succeeded", name));
    }
    *value = &context->outputs->values()[index];
  });
}

void onnxc_cancel(onnxc_context* context) {
  if (context != nullptr) context->cancelled = true;
}

void onnxc_resume(onnxc_context* context) {
  if (context != nullptr) context->cancelled = false;
}
