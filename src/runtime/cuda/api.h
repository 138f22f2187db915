// The part of the CUDA driver's interface that onnxc uses, so that it builds without cuda.h. A unit
// test holds all of it to that header. An address on a device is a pointer here.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/cuda/device.h"

namespace onnxc::runtime::cuda::api {

// NOLINTBEGIN(performance-enum-size): the driver's enums are ints.
enum class Result : int {
  Success = 0,
  OutOfMemory = 2,
  NotInitialized = 3,
  StubLibrary = 34,
  DeviceUnavailable = 46,
  NoDevice = 100,
  EccUncorrectable = 214,
  InvalidPtx = 218,
  JitCompilerNotFound = 221,
  UnsupportedPtxVersion = 222,
  JitCompilationDisabled = 223,
  NotReady = 600,
  IllegalAddress = 700,
  LaunchTimeout = 702,
  Assert = 710,
  HardwareStackError = 714,
  IllegalInstruction = 715,
  MisalignedAddress = 716,
  InvalidAddressSpace = 717,
  InvalidPc = 718,
  LaunchFailed = 719,
  SystemNotReady = 802,
  SystemDriverMismatch = 803,
  CompatNotSupportedOnDevice = 804,
};

enum class DeviceAttribute : int {
  ThreadsPerBlock = 1,
  Multiprocessors = 16,
  ThreadsPerMultiprocessor = 39,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
  SharedBytesPerMultiprocessor = 81,
  RegistersPerMultiprocessor = 82,
  SharedBytesPerBlock = 97,  // The most that a kernel can opt in to.
};

enum class PointerAttribute : int { MemoryType = 2, IsManaged = 8, DeviceOrdinal = 9 };
enum class FunctionAttribute : int { MaxDynamicSharedBytes = 8 };
enum class JitOption : int { ErrorLog = 5, ErrorLogBytes = 6 };
// NOLINTEND(performance-enum-size)

inline constexpr unsigned kMemoryTypeDevice = 2;
inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr int kNotCapturing = 0;

struct Context;
struct Module;
struct Function;
struct Event;
struct Graph;
struct GraphNode;
struct GraphExec;

// The first version, which every driver takes under the functions' first names.
struct KernelNode {
  Function* function;
  unsigned grid[3];
  unsigned block[3];
  unsigned shared_bytes;
  void** arguments;
  void** extra;
};

// X(our name, the library's symbol, parameters...). All of these are in CUDA 11.8.
#define ONNXC_CUDA_FUNCTIONS(X)                                                                   \
  X(init, cuInit, unsigned)                                                                       \
  X(version, cuDriverGetVersion, int*)                                                            \
  X(error_name, cuGetErrorName, api::Result, const char**)                                        \
  X(error_text, cuGetErrorString, api::Result, const char**)                                      \
  X(count_devices, cuDeviceGetCount, int*)                                                        \
  X(get_device, cuDeviceGet, int*, int)                                                           \
  X(device_name, cuDeviceGetName, char*, int, int)                                                \
  X(device_attribute, cuDeviceGetAttribute, int*, api::DeviceAttribute, int)                      \
  X(device_memory, cuDeviceTotalMem_v2, size_t*, int)                                             \
  X(retain_primary_context, cuDevicePrimaryCtxRetain, api::Context**, int)                        \
  X(push_context, cuCtxPushCurrent_v2, api::Context*)                                             \
  X(pop_context, cuCtxPopCurrent_v2, api::Context**)                                              \
  X(synchronize_context, cuCtxSynchronize)                                                        \
  X(memory_info, cuMemGetInfo_v2, size_t*, size_t*)                                               \
  X(allocate, cuMemAlloc_v2, std::byte**, size_t)                                                 \
  X(free, cuMemFree_v2, std::byte*)                                                               \
  X(allocate_pinned, cuMemAllocHost_v2, std::byte**, size_t)                                      \
  X(free_pinned, cuMemFreeHost, std::byte*)                                                       \
  X(upload, cuMemcpyHtoDAsync_v2, std::byte*, const std::byte*, size_t, Stream)                   \
  X(download, cuMemcpyDtoHAsync_v2, std::byte*, const std::byte*, size_t, Stream)                 \
  X(copy, cuMemcpyDtoDAsync_v2, std::byte*, const std::byte*, size_t, Stream)                     \
  X(fill, cuMemsetD8Async, std::byte*, unsigned char, size_t, Stream)                             \
  X(pointer_attributes, cuPointerGetAttributes, unsigned, api::PointerAttribute*, void**,         \
    const void*)                                                                                  \
  X(load_module, cuModuleLoadDataEx, api::Module**, const void*, unsigned, api::JitOption*,       \
    void**)                                                                                       \
  X(unload_module, cuModuleUnload, api::Module*)                                                  \
  X(get_function, cuModuleGetFunction, api::Function**, api::Module*, const char*)                \
  X(set_function_attribute, cuFuncSetAttribute, api::Function*, api::FunctionAttribute, int)      \
  X(launch, cuLaunchKernel, api::Function*, unsigned, unsigned, unsigned, unsigned, unsigned,     \
    unsigned, unsigned, Stream, void**, void**)                                                   \
  X(create_stream, cuStreamCreate, Stream*, unsigned)                                             \
  X(destroy_stream, cuStreamDestroy_v2, Stream)                                                   \
  X(synchronize_stream, cuStreamSynchronize, Stream)                                              \
  X(make_stream_wait, cuStreamWaitEvent, Stream, api::Event*, unsigned)                           \
  X(is_capturing, cuStreamIsCapturing, Stream, int*)                                              \
  X(create_event, cuEventCreate, api::Event**, unsigned)                                          \
  X(destroy_event, cuEventDestroy_v2, api::Event*)                                                \
  X(record_event, cuEventRecord, api::Event*, Stream)                                             \
  X(query_event, cuEventQuery, api::Event*)                                                       \
  X(synchronize_event, cuEventSynchronize, api::Event*)                                           \
  X(elapsed_milliseconds, cuEventElapsedTime, float*, api::Event*, api::Event*)                   \
  X(create_graph, cuGraphCreate, api::Graph**, unsigned)                                          \
  X(destroy_graph, cuGraphDestroy, api::Graph*)                                                   \
  X(add_kernel_node, cuGraphAddKernelNode, api::GraphNode**, api::Graph*, api::GraphNode* const*, \
    size_t, const api::KernelNode*)                                                               \
  X(instantiate_graph, cuGraphInstantiateWithFlags, api::GraphExec**, api::Graph*, uint64_t)      \
  X(set_kernel_node, cuGraphExecKernelNodeSetParams, api::GraphExec*, api::GraphNode*,            \
    const api::KernelNode*)                                                                       \
  X(launch_graph, cuGraphLaunch, api::GraphExec*, Stream)                                         \
  X(destroy_graph_exec, cuGraphExecDestroy, api::GraphExec*)

}  // namespace onnxc::runtime::cuda::api
