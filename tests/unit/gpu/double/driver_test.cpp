// The rules of the driver's API that the double enforces.
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "unit/gpu/double/card.h"

namespace onnxc {
namespace {

constexpr const char* kIncrement = "red.global.add.u32 [%data], 1;";
constexpr const char* kDouble =
    "ld.global.b32 %r0, [%data]; add.u32 %r0, %r0, %r0; st.global.b32 [%data], %r0;";
constexpr Grid kOneThread = {.threads = 1};

uint32_t* pinned_word(uint32_t value) {
  void* memory = nullptr;
  ONNXC_EXPECT_OK(cuMemAllocHost(&memory, 4));
  return &(*static_cast<uint32_t*>(memory) = value);
}

CUevent new_event() {
  CUevent event = nullptr;
  ONNXC_EXPECT_OK(cuEventCreate(&event, 0));
  return event;
}

TEST_F(Card, SharedMemoryOver48KBNeedsTheAttribute) {
  constexpr auto kAttribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
  cuda_double_set("CAPABILITY", "86");
  CUfunction function = function_with("");
  ONNXC_EXPECT_OK(launch(function, 0, {.shared_bytes = 48 << 10}));
  EXPECT_EQ(launch(function, 0, {.shared_bytes = (48 << 10) + 1}), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuFuncSetAttribute(function, kAttribute, (99 << 10) + 1), CUDA_ERROR_INVALID_VALUE);
  ONNXC_EXPECT_OK(cuFuncSetAttribute(function, kAttribute, 99 << 10));
  ONNXC_EXPECT_OK(launch(function, 0, {.shared_bytes = 99 << 10}));
}

TEST_F(Card, GridsBlocksAndParametersHaveLimits) {
  CUfunction function = function_with("", ".maxntid 128");
  ONNXC_EXPECT_OK(launch(function, 0, {.threads = 128}));
  for (const Grid grid :
       {Grid{.threads = 129}, {.threads = 0}, {.blocks = 0}, {.blocks = 1U << 31}})
    EXPECT_EQ(launch(function, 0, grid), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch(function_with(""), 0, {.threads = 1025}), CUDA_ERROR_INVALID_VALUE);
  CUmodule module = nullptr;
  const std::string start = ".version 7.8 .target sm_80 .entry k(.param .b8 bytes[";
  ONNXC_EXPECT_OK(cuModuleLoadData(&module, (start + "4096]) {}").c_str()));
  EXPECT_EQ(cuModuleLoadData(&module, (start + "4097]) {}").c_str()), CUDA_ERROR_INVALID_PTX);
}

TEST_F(Card, AnOldCardOrDriverRefusesTheModule) {
  CUmodule module = nullptr;
  cuda_double_set("CAPABILITY", "75");
  EXPECT_EQ(cuModuleLoadData(&module, module_with("").c_str()), CUDA_ERROR_INVALID_PTX);
  cuda_double_set("DRIVER", "11070");
  EXPECT_EQ(cuModuleLoadData(&module, module_with("").c_str()), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
  cuda_double_set("CARDS", "0");
  EXPECT_EQ(cuInit(0), CUDA_ERROR_NO_DEVICE);
}

TEST_F(Card, EachThreadNeedsACurrentContext) {
  CUcontext context = nullptr;
  ONNXC_EXPECT_OK(cuCtxGetCurrent(&context));
  CUfunction function = function_with(kIncrement);
  const CUdeviceptr data = upload({0});
  std::array<std::thread, 4> threads;
  for (std::thread& thread : threads)
    thread = std::thread([&] {
      EXPECT_EQ(launch(function, data), CUDA_ERROR_INVALID_CONTEXT);
      ONNXC_EXPECT_OK(cuCtxPushCurrent(context));
      for (int i = 0; i < 50; ++i) ONNXC_EXPECT_OK(launch(function, data));
      ONNXC_EXPECT_OK(cuCtxSynchronize());
    });
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(download(data, 1), Words{4 * 50 * 32});
}

TEST_F(Card, CardsKeepTheirFunctionsAndMemory) {
  cuda_double_set("CARDS", "2");
  CUfunction function = function_with(kIncrement);
  const CUdeviceptr data = upload({0});
  CUcontext second = nullptr;
  ONNXC_EXPECT_OK(cuDevicePrimaryCtxRetain(&second, 1));
  ONNXC_EXPECT_OK(cuCtxPushCurrent(second));
  EXPECT_EQ(launch(function, data), CUDA_ERROR_INVALID_HANDLE);
  ONNXC_EXPECT_OK(launch(function_with(kIncrement), data));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
  ONNXC_EXPECT_OK(cuDevicePrimaryCtxRelease(1));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
  ONNXC_EXPECT_OK(cuCtxPopCurrent(nullptr));
  EXPECT_EQ(download(data, 1), Words{0});
}

TEST_F(Card, AForkedChildHasNoDriver) {
  const pid_t child = fork();
  if (child == 0) _exit(cuCtxSynchronize() + cuInit(0));
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 2 * CUDA_ERROR_NOT_INITIALIZED);
}

TEST_F(Card, TheHostCannotReadDeviceMemory) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* word = reinterpret_cast<uint32_t*>(upload({1}));
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  EXPECT_EQ(write(ends[1], word, 4), -1);  // Where a load would crash.
  for (const int end : ends) close(end);
  EXPECT_EQ(cuMemcpyHtoD(upload({1}), word, 4), CUDA_ERROR_INVALID_VALUE);
}

TEST_F(Card, WhatWasFreedIsGoneAndAKernelsFaultIsSticky) {
  const CUdeviceptr data = upload({1});
  EXPECT_EQ(cuMemsetD8(data, 0, 5), CUDA_ERROR_INVALID_VALUE);
  CUstream stream = new_stream();
  ONNXC_EXPECT_OK(cuStreamDestroy(stream));
  EXPECT_EQ(cuStreamSynchronize(stream), CUDA_ERROR_INVALID_HANDLE);
  ONNXC_EXPECT_OK(cuMemFree(data));
  EXPECT_EQ(cuMemFree(data), CUDA_ERROR_INVALID_VALUE);
  ONNXC_EXPECT_OK(launch(function_with(kIncrement), data));
  EXPECT_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
  CUdeviceptr more = 0;
  EXPECT_EQ(cuMemAlloc(&more, 4), CUDA_ERROR_ILLEGAL_ADDRESS);
}

TEST_F(Card, PinnedMemoryIsTouchedOnlyOnceTheHostWaits) {
  const CUdeviceptr data = upload({0, 0});
  CUstream stream = new_stream();
  uint32_t* source = pinned_word(1);
  uint32_t* result = pinned_word(0);
  uint32_t pageable = 1;
  ONNXC_EXPECT_OK(cuMemcpyHtoDAsync(data, source, 4, stream));
  ONNXC_EXPECT_OK(cuMemcpyHtoDAsync(data + 4, &pageable, 4, stream));
  ONNXC_EXPECT_OK(cuMemcpyDtoHAsync(result, data, 4, stream));
  *source = pageable = 2;
  EXPECT_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
  EXPECT_EQ(*result, 0);
  ONNXC_EXPECT_OK(cuStreamQuery(stream));
  EXPECT_EQ(*result, 2);
  EXPECT_EQ(download(data, 2), (Words{2, 1}));
}

TEST_F(Card, OnlyBlockingStreamsAndEventsOrderStreams) {
  CUfunction increment = function_with(kIncrement);
  const CUdeviceptr data = upload({0});
  CUstream apart = new_stream();
  ONNXC_EXPECT_OK(launch(increment, data, kOneThread, apart));
  ONNXC_EXPECT_OK(launch(increment, data, {.threads = 10}, new_stream(CU_STREAM_DEFAULT)));
  EXPECT_EQ(download(data, 1), Words{10});
  CUevent event = new_event();
  ONNXC_EXPECT_OK(cuEventRecord(event, apart));
  ONNXC_EXPECT_OK(launch(increment, data, {.threads = 100}, apart));
  ONNXC_EXPECT_OK(cuStreamWaitEvent(nullptr, event, 0));
  EXPECT_EQ(download(data, 1), Words{11});
}

TEST_F(Card, EventsTimeOnlyWhatIsDone) {
  CUevent start = new_event();
  CUevent end = new_event();
  float milliseconds = 0;
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_INVALID_HANDLE);
  for (CUevent event : {start, end}) ONNXC_EXPECT_OK(cuEventRecord(event, nullptr));
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, start, end), CUDA_ERROR_NOT_READY);
  ONNXC_EXPECT_OK(cuEventSynchronize(end));
  ONNXC_EXPECT_OK(cuEventElapsedTime(&milliseconds, start, end));
  EXPECT_GT(milliseconds, 0);
}

TEST_F(Card, CopiesRectangles) {
  const CUdeviceptr data = upload(Words(6));
  const Words source = {1, 2, 3, 4};
  const CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                              .srcHost = source.data(),
                              .srcPitch = 8,
                              .dstXInBytes = 4,
                              .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                              .dstDevice = data,
                              .dstPitch = 12,
                              .WidthInBytes = 8,
                              .Height = 2};
  ONNXC_EXPECT_OK(cuMemcpy2DAsync(&copy, nullptr));
  EXPECT_EQ(download(data, 6), (Words{0, 1, 2, 0, 3, 4}));
}

TEST_F(Card, ACaptureRunsOnlyWhenItsGraphDoes) {
  CUfunction increment = function_with(kIncrement);
  CUfunction twice = function_with(kDouble);
  const CUdeviceptr data = upload({1});
  CUstream stream = new_stream(CU_STREAM_DEFAULT);
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  ONNXC_EXPECT_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  for (CUfunction each : {increment, twice})
    ONNXC_EXPECT_OK(launch(each, data, kOneThread, stream));
  ONNXC_EXPECT_OK(cuStreamEndCapture(stream, &graph));
  ONNXC_EXPECT_OK(cuGraphInstantiate(&executable, graph, 0));
  EXPECT_EQ(download(data, 1), Words{1});
  for (int i = 0; i < 2; ++i) ONNXC_EXPECT_OK(cuGraphLaunch(executable, stream));
  EXPECT_EQ(download(data, 1), Words{10});
  EXPECT_EQ(cuda_double_count("graph_launches"), 2);
  EXPECT_EQ(cuda_double_count("launches.k"), 4);
}

TEST_F(Card, AForbiddenCallSpoilsTheCapture) {
  CUstream stream = new_stream(CU_STREAM_DEFAULT);
  CUdeviceptr data = upload({0});
  CUevent outside = new_event();
  ONNXC_EXPECT_OK(cuEventRecord(outside, nullptr));
  const auto expect_spoilt = [&](CUresult expected, const auto& call) {
    CUgraph graph = nullptr;
    ONNXC_EXPECT_OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    EXPECT_EQ(call(), expected);
    EXPECT_EQ(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  };
  constexpr CUresult kUnsupported = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  expect_spoilt(kUnsupported, [&] { return cuMemAlloc(&data, 4); });
  expect_spoilt(kUnsupported, [&] { return cuMemFree(data); });
  expect_spoilt(kUnsupported, [&] { return cuStreamSynchronize(stream); });
  expect_spoilt(kUnsupported, cuCtxSynchronize);
  expect_spoilt(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, [&] { return cuMemsetD8(data, 0, 4); });
  expect_spoilt(CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                [&] { return cuStreamWaitEvent(stream, outside, 0); });
  EXPECT_EQ(cuStreamBeginCapture(nullptr, CU_STREAM_CAPTURE_MODE_GLOBAL), kUnsupported);
}

TEST_F(Card, ACaptureMustJoinTheStreamsThatItForks) {
  const CUdeviceptr data = upload({0});
  CUstream origin = new_stream();
  CUstream side = new_stream();
  CUevent event = new_event();
  const auto order = [&](CUstream first, CUstream second) {
    ONNXC_EXPECT_OK(cuEventRecord(event, first));
    ONNXC_EXPECT_OK(cuStreamWaitEvent(second, event, 0));
  };
  for (const bool joins : {false, true}) {
    CUgraph graph = nullptr;
    ONNXC_EXPECT_OK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
    order(origin, side);
    ONNXC_EXPECT_OK(cuMemsetD8Async(data, 1, 4, side));
    if (joins) order(side, origin);
    EXPECT_EQ(cuStreamEndCapture(origin, &graph),
              joins ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  }
}

TEST_F(Card, GraphsFollowTheirEdgesAndUpdatesSpareQueuedLaunches) {
  for (const size_t edges : {0, 1}) {
    CUdeviceptr data = upload({1, 1});
    const CUdeviceptr start = data;
    void* parameter = &data;
    CUDA_KERNEL_NODE_PARAMS kernel = {function_with(kIncrement), 1, 1, 1, 1, 1, 1, 0, &parameter};
    CUgraph graph = nullptr;
    CUgraphNode first = nullptr;
    CUgraphNode second = nullptr;
    CUgraphExec executable = nullptr;
    ONNXC_EXPECT_OK(cuGraphCreate(&graph, 0));
    ONNXC_EXPECT_OK(cuGraphAddKernelNode(&first, graph, nullptr, 0, &kernel));
    kernel.func = function_with(kDouble);
    ONNXC_EXPECT_OK(cuGraphAddKernelNode(&second, graph, &first, edges, &kernel));
    ONNXC_EXPECT_OK(cuGraphInstantiate(&executable, graph, 0));
    ONNXC_EXPECT_OK(cuGraphLaunch(executable, nullptr));
    data += 4;
    ONNXC_EXPECT_OK(cuGraphExecKernelNodeSetParams(executable, second, &kernel));
    ONNXC_EXPECT_OK(cuGraphLaunch(executable, nullptr));
    EXPECT_EQ(download(start, 2), (Words{edges == 1 ? 5U : 4U, 2}));
  }
}

TEST_F(Card, FailsTheCallThatItIsToldToAndCounts) {
  CUdeviceptr data = 0;
  cuda_double_set("FAIL", "cuMemAlloc:2:46");
  cuda_double_set("MEMORY", "100");
  ONNXC_EXPECT_OK(cuMemAlloc(&data, 60));
  EXPECT_EQ(cuMemAlloc(&data, 4), CUDA_ERROR_DEVICE_UNAVAILABLE);
  EXPECT_EQ(cuMemAlloc(&data, 41), CUDA_ERROR_OUT_OF_MEMORY);
  download(upload({1, 2, 3}), 2);
  EXPECT_EQ(cuda_double_count("calls.cuMemAlloc"), 4);
  EXPECT_EQ(cuda_double_count("live.bytes"), 72);
  EXPECT_EQ(cuda_double_count("bytes.host_to_device"), 12);
  EXPECT_EQ(cuda_double_count("bytes.device_to_host"), 8);
}

}  // namespace
}  // namespace onnxc
