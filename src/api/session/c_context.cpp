// The functions of onnxc.h that run a program.
#include <fmt/core.h>

#include <atomic>
#include <utility>

#include "api/session/c_api.h"
#include "api/session/session.h"
#include "runtime/exec/ports.h"

namespace onnxc::api {
namespace {

class OutputBuffers final : public runtime::OutputMemory {
 public:
  explicit OutputBuffers(const plan::Plan& plan) : plan_(plan), buffers_(plan.outputs.size()) {}

  void set(size_t output, std::span<std::byte> buffer) {
    const plan::Port& port = plan_.outputs[output];
    if (buffer.data() != nullptr && (!port.containers.empty() || port.dtype == DType::String)) {
      throw Error(Kind::BadInput, fmt::format("output '{}' is {}, which fits in no buffer",
                                              port.name, port.declared));
    }
    buffers_[output] = buffer;
  }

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
};

RuntimeValue admitted(const plan::Port& port, const onnxc_value* value) {
  std::optional<RuntimeValue> input;
  try {
    if (value == nullptr) throw Error(Kind::BadInput, "it is a null pointer");
    input = to_runtime_value(*value);
  } catch (const Error& error) {
    throw runtime::unusable_input(port, error);
  }
  runtime::check_input(port, input);
  return std::move(*input);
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
    context->inputs[index] = admitted(context->session->plan().inputs[index], value);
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
    context->buffers.set(index, {static_cast<std::byte*>(data), bytes});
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
    context->outputs.emplace(context->session->run(context->inputs, &context->buffers));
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
