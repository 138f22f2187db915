// The names of errors.
#include <algorithm>

#include "driver/driver.h"

namespace onnxc::cuda_double {
namespace {

struct Error {
  CUresult code;
  const char* name;
  const char* text;
};

#define ONNXC_ERROR(name, text) {CUDA_ERROR_##name, "CUDA_ERROR_" #name, text}
constexpr Error kErrors[] = {
    {CUDA_SUCCESS, "CUDA_SUCCESS", "no error"},
    ONNXC_ERROR(INVALID_VALUE, "invalid argument"),
    ONNXC_ERROR(OUT_OF_MEMORY, "out of memory"),
    ONNXC_ERROR(NOT_INITIALIZED, "initialization error"),
    ONNXC_ERROR(DEINITIALIZED, "the driver is shutting down"),
    ONNXC_ERROR(STUB_LIBRARY, "the driver is a stub"),
    ONNXC_ERROR(DEVICE_UNAVAILABLE, "the device is busy"),
    ONNXC_ERROR(NO_DEVICE, "there is no device"),
    ONNXC_ERROR(INVALID_DEVICE, "invalid device ordinal"),
    ONNXC_ERROR(INVALID_CONTEXT, "invalid context"),
    ONNXC_ERROR(NO_BINARY_FOR_GPU, "no code for this device"),
    ONNXC_ERROR(INVALID_PTX, "the PTX does not compile"),
    ONNXC_ERROR(JIT_COMPILER_NOT_FOUND, "there is no PTX compiler"),
    ONNXC_ERROR(UNSUPPORTED_PTX_VERSION, "the PTX is too new"),
    ONNXC_ERROR(JIT_COMPILATION_DISABLED, "compiling PTX is disabled"),
    ONNXC_ERROR(INVALID_HANDLE, "invalid handle"),
    ONNXC_ERROR(ILLEGAL_STATE, "illegal state"),
    ONNXC_ERROR(NOT_FOUND, "not found"),
    ONNXC_ERROR(NOT_READY, "not ready"),
    ONNXC_ERROR(ILLEGAL_ADDRESS, "an illegal memory access"),
    ONNXC_ERROR(LAUNCH_OUT_OF_RESOURCES, "too many resources for a launch"),
    ONNXC_ERROR(LAUNCH_TIMEOUT, "the launch timed out"),
    ONNXC_ERROR(CONTEXT_IS_DESTROYED, "the context is destroyed"),
    ONNXC_ERROR(HOST_MEMORY_ALREADY_REGISTERED, "the memory is already registered"),
    ONNXC_ERROR(HOST_MEMORY_NOT_REGISTERED, "the memory is not registered"),
    ONNXC_ERROR(ILLEGAL_INSTRUCTION, "an illegal instruction"),
    ONNXC_ERROR(MISALIGNED_ADDRESS, "misaligned address"),
    ONNXC_ERROR(LAUNCH_FAILED, "the launch failed"),
    ONNXC_ERROR(NOT_PERMITTED, "not permitted"),
    ONNXC_ERROR(NOT_SUPPORTED, "not supported"),
    ONNXC_ERROR(SYSTEM_DRIVER_MISMATCH, "the driver does not match the kernel module"),
    ONNXC_ERROR(STREAM_CAPTURE_UNSUPPORTED, "not permitted during a capture"),
    ONNXC_ERROR(STREAM_CAPTURE_INVALIDATED, "the capture had an error"),
    ONNXC_ERROR(STREAM_CAPTURE_MERGE, "two captures would merge"),
    ONNXC_ERROR(STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"),
    ONNXC_ERROR(STREAM_CAPTURE_UNJOINED, "the capture has unjoined work"),
    ONNXC_ERROR(STREAM_CAPTURE_ISOLATION, "a dependency crosses the capture's border"),
    ONNXC_ERROR(STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    ONNXC_ERROR(CAPTURED_EVENT, "the event was recorded in a capture"),
    ONNXC_ERROR(STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"),
    ONNXC_ERROR(UNKNOWN, "unknown error"),
};
#undef ONNXC_ERROR

CUresult look_up(CUresult code, const char* Error::* field, const char** result) {
  const Error* found = std::ranges::find(kErrors, code, &Error::code);
  out(result) = found == std::end(kErrors) ? nullptr : found->*field;
  return *result == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

}  // namespace

extern "C" {

CUresult cuGetErrorName(CUresult code, const char** name) {
  return call(__func__, Needs::Nothing, [&] { return look_up(code, &Error::name, name); });
}

CUresult cuGetErrorString(CUresult code, const char** text) {
  return call(__func__, Needs::Nothing, [&] { return look_up(code, &Error::text, text); });
}

}  // extern "C"
}  // namespace onnxc::cuda_double
