// Cards, their primary contexts, and each thread's stack of contexts.
#include <cstdio>

#include "driver/driver.h"

namespace onnxc::cuda_double {
namespace {

// It has no destructor, since those of statics may call after the thread's have run.
struct ContextStack {
  std::array<Context*, 64> contexts;
  size_t size;
};
thread_local ContextStack stack;

void check_card(CUdevice device) {
  require(device >= 0 && device < driver().settings.number("CARDS"), CUDA_ERROR_INVALID_DEVICE,
          "there is no card {}", device);
}

Context& context_of(CUcontext handle) {
  for (auto& [device, context] : driver().contexts)
    if (handle_of(context) == handle) return context;
  fail(CUDA_ERROR_INVALID_CONTEXT, "the context is unknown");
}

void push(CUcontext handle) {
  stack.contexts.at(stack.size) = &context_of(handle);
  ++stack.size;
}

void destroy(Context& context) {
  Driver& state = driver();
  synchronize(context);
  context.sticky = CUDA_SUCCESS;
  for (auto& [handle, function] : state.functions.live)
    if (function->context == &context) function->is_loaded = false;
  const auto clear = [&](auto& handles) {
    std::erase_if(handles.live, [&](const auto& each) { return each.second->context == &context; });
  };
  clear(state.modules);
  clear(state.functions);
  clear(state.streams);
  clear(state.events);
  clear(state.executables);
  for (auto each = state.memory.allocations().begin(); each != state.memory.allocations().end();) {
    const Allocation& allocation = (each++)->second;
    if (allocation.device == context.device) state.memory.free(allocation);
  }
}

int attribute_of(CUdevice_attribute attribute) {
  const Card card = driver().settings.card();
  const std::map<CUdevice_attribute, int> values = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, card.capability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, card.capability % 10},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, card.multiprocessors},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, kLanes},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, card.threads_per_multiprocessor},
      {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, kMaxGrid[0]},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 1 << 16},
      {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR, 1 << 16},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, kDefaultSharedBytes},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, card.shared_bytes_per_block},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR,
       card.shared_bytes_per_block + 1024},
      {CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, 1024},
      {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 1},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, CU_COMPUTEMODE_DEFAULT},
  };
  require(values.contains(attribute), CUDA_ERROR_INVALID_VALUE,
          "the double does not know attribute {}", static_cast<int>(attribute));
  return values.at(attribute);
}

}  // namespace

Context& current_context() {
  require(stack.size != 0, CUDA_ERROR_INVALID_CONTEXT, "the thread has no current context");
  Context& context = *stack.contexts[stack.size - 1];
  require(context.references > 0, CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context was released");
  return context;
}

CUcontext handle_of(Context& context) { return reinterpret_cast<CUcontext>(&context); }

extern "C" {

CUresult cuDeviceGetCount(int* count) {
  return call(__func__, Needs::Init, [&] { out(count) = driver().settings.number("CARDS"); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(__func__, Needs::Init, [&] {
    check_card(ordinal);
    out(device) = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return call(__func__, Needs::Init, [&] {
    check_card(device);
    std::snprintf(&out(name), length, "Simulated %s", driver().settings.card().name);
  });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return call(__func__, Needs::Init, [&] {
    check_card(device);
    out(value) = attribute_of(attribute);
  });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return call(__func__, Needs::Init, [&] {
    check_card(device);
    out(bytes) = driver().settings.number("MEMORY");
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return call(__func__, Needs::Init, [&] {
    check_card(device);
    Context& context = driver().contexts[device];
    out(handle) = handle_of(context);
    context.device = device;
    context.legacy.context = &context;
    ++context.references;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call(__func__, Needs::Init, [&] {
    check_card(device);
    Context& context = driver().contexts[device];
    require(context.references > 0, CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (--context.references == 0) destroy(context);
  });
}

CUresult cuCtxPushCurrent(CUcontext handle) {
  return call(__func__, Needs::Init, [&] { push(handle); });
}

CUresult cuCtxPopCurrent(CUcontext* handle) {
  return call(__func__, Needs::Init, [&] {
    require(stack.size != 0, CUDA_ERROR_INVALID_CONTEXT, "the thread has no current context");
    --stack.size;
    if (handle != nullptr) *handle = handle_of(*stack.contexts[stack.size]);
  });
}

CUresult cuCtxSetCurrent(CUcontext handle) {
  return call(__func__, Needs::Init, [&] {
    if (stack.size != 0) --stack.size;
    if (handle != nullptr) push(handle);
  });
}

CUresult cuCtxGetCurrent(CUcontext* handle) {
  return call(__func__, Needs::Init, [&] {
    out(handle) = stack.size == 0 ? nullptr : handle_of(*stack.contexts[stack.size - 1]);
  });
}

CUresult cuCtxGetDevice(CUdevice* device) {
  return call(__func__, Needs::Init, [&] { out(device) = current_context().device; });
}

CUresult cuCtxSynchronize() {
  return call(__func__, Needs::Context, [&] {
    for (Stream* stream : streams_of(current_context()))
      if (stream->end.capture)
        break_capture(*stream->end.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                      "one of the context's streams is capturing");
    return synchronize(current_context());
  });
}

}  // extern "C"
}  // namespace onnxc::cuda_double
