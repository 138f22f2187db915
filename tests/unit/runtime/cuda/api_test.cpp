// Holds the runtime's own declarations of the driver to NVIDIA's header.
#include "runtime/cuda/api.h"

#include <cuda.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <set>
#include <string>
#include <type_traits>

namespace onnxc::runtime::cuda::api {
namespace {

constexpr bool same(auto ours, auto theirs) {
  return sizeof(ours) == sizeof(theirs) && static_cast<int>(ours) == static_cast<int>(theirs);
}

static_assert(same(Result::Success, CUDA_SUCCESS));
static_assert(same(Result::OutOfMemory, CUDA_ERROR_OUT_OF_MEMORY));
static_assert(same(Result::NotInitialized, CUDA_ERROR_NOT_INITIALIZED));
static_assert(same(Result::StubLibrary, CUDA_ERROR_STUB_LIBRARY));
static_assert(same(Result::DeviceUnavailable, CUDA_ERROR_DEVICE_UNAVAILABLE));
static_assert(same(Result::NoDevice, CUDA_ERROR_NO_DEVICE));
static_assert(same(Result::EccUncorrectable, CUDA_ERROR_ECC_UNCORRECTABLE));
static_assert(same(Result::InvalidPtx, CUDA_ERROR_INVALID_PTX));
static_assert(same(Result::JitCompilerNotFound, CUDA_ERROR_JIT_COMPILER_NOT_FOUND));
static_assert(same(Result::UnsupportedPtxVersion, CUDA_ERROR_UNSUPPORTED_PTX_VERSION));
static_assert(same(Result::JitCompilationDisabled, CUDA_ERROR_JIT_COMPILATION_DISABLED));
static_assert(same(Result::NotReady, CUDA_ERROR_NOT_READY));
static_assert(same(Result::IllegalAddress, CUDA_ERROR_ILLEGAL_ADDRESS));
static_assert(same(Result::LaunchTimeout, CUDA_ERROR_LAUNCH_TIMEOUT));
static_assert(same(Result::Assert, CUDA_ERROR_ASSERT));
static_assert(same(Result::HardwareStackError, CUDA_ERROR_HARDWARE_STACK_ERROR));
static_assert(same(Result::IllegalInstruction, CUDA_ERROR_ILLEGAL_INSTRUCTION));
static_assert(same(Result::MisalignedAddress, CUDA_ERROR_MISALIGNED_ADDRESS));
static_assert(same(Result::InvalidAddressSpace, CUDA_ERROR_INVALID_ADDRESS_SPACE));
static_assert(same(Result::InvalidPc, CUDA_ERROR_INVALID_PC));
static_assert(same(Result::LaunchFailed, CUDA_ERROR_LAUNCH_FAILED));
static_assert(same(Result::SystemNotReady, CUDA_ERROR_SYSTEM_NOT_READY));
static_assert(same(Result::SystemDriverMismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH));
static_assert(same(Result::CompatNotSupportedOnDevice, CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE));

using Attribute = DeviceAttribute;
static_assert(same(Attribute::ThreadsPerBlock, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK));
static_assert(same(Attribute::Multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
static_assert(same(Attribute::ThreadsPerMultiprocessor,
                   CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR));
static_assert(same(Attribute::CapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
static_assert(same(Attribute::CapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
static_assert(same(Attribute::SharedBytesPerMultiprocessor,
                   CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR));
static_assert(same(Attribute::RegistersPerMultiprocessor,
                   CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR));
static_assert(same(Attribute::SharedBytesPerBlock,
                   CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));

static_assert(same(PointerAttribute::MemoryType, CU_POINTER_ATTRIBUTE_MEMORY_TYPE));
static_assert(same(PointerAttribute::IsManaged, CU_POINTER_ATTRIBUTE_IS_MANAGED));
static_assert(same(PointerAttribute::DeviceOrdinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL));
static_assert(same(FunctionAttribute::MaxDynamicSharedBytes,
                   CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
static_assert(same(JitOption::ErrorLog, CU_JIT_ERROR_LOG_BUFFER));
static_assert(same(JitOption::ErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES));
static_assert(same(kMemoryTypeDevice, CU_MEMORYTYPE_DEVICE));
static_assert(same(kStreamNonBlocking, CU_STREAM_NON_BLOCKING));
static_assert(same(kEventDisableTiming, CU_EVENT_DISABLE_TIMING));
static_assert(same(kNotCapturing, CU_STREAM_CAPTURE_STATUS_NONE));

using TheirNode = CUDA_KERNEL_NODE_PARAMS_v1;
static_assert(sizeof(KernelNode) == sizeof(TheirNode) &&
              offsetof(KernelNode, function) == offsetof(TheirNode, func) &&
              offsetof(KernelNode, grid) == offsetof(TheirNode, gridDimX) &&
              offsetof(KernelNode, block) == offsetof(TheirNode, blockDimX) &&
              offsetof(KernelNode, shared_bytes) == offsetof(TheirNode, sharedMemBytes) &&
              offsetof(KernelNode, arguments) == offsetof(TheirNode, kernelParams) &&
              offsetof(KernelNode, extra) == offsetof(TheirNode, extra));

// Whether a parameter of the driver's is ours under another name.
template <class Ours, class Theirs>
constexpr bool corresponds() {
  using Own = std::remove_cv_t<Ours>;
  using Other = std::remove_cv_t<Theirs>;
  const auto is = []<class A, class B>(A*, B*) {
    return std::is_same_v<Own, A> && std::is_same_v<Other, B>;
  };
#define ONNXC_IS(A, B) is(std::add_pointer_t<A>(), std::add_pointer_t<B>())
  if (std::is_same_v<Own, Other> || ONNXC_IS(Stream, CUstream) || ONNXC_IS(Context*, CUcontext) ||
      ONNXC_IS(Module*, CUmodule) || ONNXC_IS(Function*, CUfunction) || ONNXC_IS(Event*, CUevent) ||
      ONNXC_IS(Graph*, CUgraph) || ONNXC_IS(GraphNode*, CUgraphNode) ||
      ONNXC_IS(GraphExec*, CUgraphExec) || ONNXC_IS(KernelNode, CUDA_KERNEL_NODE_PARAMS) ||
      ONNXC_IS(Result, CUresult) || ONNXC_IS(DeviceAttribute, CUdevice_attribute) ||
      ONNXC_IS(PointerAttribute, CUpointer_attribute) ||
      ONNXC_IS(FunctionAttribute, CUfunction_attribute) || ONNXC_IS(JitOption, CUjit_option) ||
      ONNXC_IS(int, CUstreamCaptureStatus) || ONNXC_IS(uint64_t, unsigned long long) ||
      ONNXC_IS(std::byte, void) || ONNXC_IS(std::byte*, CUdeviceptr) ||
      ONNXC_IS(const std::byte*, CUdeviceptr) || ONNXC_IS(const void*, CUdeviceptr))
    return true;
#undef ONNXC_IS
  if constexpr (std::is_pointer_v<Own> && std::is_pointer_v<Other>)
    return corresponds<std::remove_pointer_t<Own>, std::remove_pointer_t<Other>>();
  return false;
}

template <class... Ours>
struct Parameters {
  template <class... Theirs>
  static constexpr bool fit(CUresult (*)(Theirs...)) {
    return (corresponds<Ours, Theirs>() && ...);
  }
};

#define ONNXC_COMPARE(member, symbol, ...) static_assert(Parameters<__VA_ARGS__>::fit(&(symbol)));
ONNXC_CUDA_FUNCTIONS(ONNXC_COMPARE)
static_assert(!Parameters<int*, int>::fit(&cuDeviceTotalMem));

TEST(DriverApi, UsesTheNewestSymbolsButThoseThatCuda11Lacks) {
  std::set<std::string> renamed;
#define ONNXC_TEXT(name) #name
#define ONNXC_NOTE(member, symbol, ...) \
  if (std::string(#symbol) != ONNXC_TEXT(symbol)) renamed.insert(#symbol);
  ONNXC_CUDA_FUNCTIONS(ONNXC_NOTE)
  EXPECT_EQ(renamed, (std::set<std::string>{"cuEventElapsedTime", "cuGraphAddKernelNode",
                                            "cuGraphExecKernelNodeSetParams"}));
}

TEST(DriverApi, NumbersTheDefaultStreamsAsCudaDoes) {
  EXPECT_EQ(static_cast<uintptr_t>(Stream::Default), reinterpret_cast<uintptr_t>(CU_STREAM_LEGACY));
  EXPECT_EQ(static_cast<uintptr_t>(Stream::PerThread),
            reinterpret_cast<uintptr_t>(CU_STREAM_PER_THREAD));
}

}  // namespace
}  // namespace onnxc::runtime::cuda::api
