#include "unit/gpu/double/card.h"

namespace onnxc {

std::string module_with(const std::string& body, const std::string& directives) {
  return R"(.version 7.8
.target sm_80
.address_size 64
.extern .shared .align 128 .b8 memory[];
.visible .entry k(.param .u64 data) )" +
         directives + R"( {
  .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<16>, %t, %b, %shared, %slot;
  .reg .b64 %d<4>, %data, %mine;
  mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; ld.param.u64 %data, [data];
  mad.wide.u32 %mine, %t, 4, %data; mov.u32 %shared, memory; mad.lo.u32 %slot, %t, 4, %shared;
)" + body +
         "\n}\n";
}

void Card::SetUp() {
  cuda_double_reset();
  cuda_double_set("QUIET", "1");
  CUcontext context = nullptr;
  ONNXC_EXPECT_OK(cuInit(0));
  ONNXC_EXPECT_OK(cuDevicePrimaryCtxRetain(&context, 0));
  ONNXC_EXPECT_OK(cuCtxPushCurrent(context));
}

void Card::TearDown() {
  cuda_double_reset();
  ONNXC_EXPECT_OK(cuCtxPopCurrent(nullptr));
  ONNXC_EXPECT_OK(cuDevicePrimaryCtxRelease(0));
}

CUfunction Card::function_with(const std::string& body, const std::string& directives) {
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  ONNXC_EXPECT_OK(cuModuleLoadData(&module, module_with(body, directives).c_str()));
  cuModuleGetFunction(&function, module, "k");
  return function;
}

CUdeviceptr Card::upload(const Words& words) {
  CUdeviceptr address = 0;
  ONNXC_EXPECT_OK(cuMemAlloc(&address, words.size() * 4));
  ONNXC_EXPECT_OK(cuMemcpyHtoD(address, words.data(), words.size() * 4));
  ONNXC_EXPECT_OK(cuCtxSynchronize());
  return address;
}

Words Card::download(CUdeviceptr address, size_t count) {
  Words words(count);
  ONNXC_EXPECT_OK(cuMemcpyDtoH(words.data(), address, count * 4));
  return words;
}

CUresult Card::launch(CUfunction function, CUdeviceptr data, Grid grid, CUstream stream) {
  void* parameter = &data;
  return cuLaunchKernel(function, grid.blocks, 1, 1, grid.threads, 1, 1, grid.shared_bytes, stream,
                        &parameter, nullptr);
}

CUstream Card::new_stream(unsigned flags) {
  CUstream stream = nullptr;
  ONNXC_EXPECT_OK(cuStreamCreate(&stream, flags));
  return stream;
}

Words Card::run(const std::string& body, const Words& words, Grid grid) {
  const CUdeviceptr data = upload(words);
  ONNXC_EXPECT_OK(launch(function_with(body), data, grid));
  return download(data, words.size());
}

CUresult Card::fault_of(const std::string& body, Grid grid, std::string& message) {
  ONNXC_EXPECT_OK(launch(function_with(body), upload(Words(grid.threads)), grid));
  const CUresult result = cuCtxSynchronize();
  message = cuda_double_last_message();
  cuda_double_reset();
  cuda_double_set("QUIET", "1");
  return result;
}

}  // namespace onnxc
