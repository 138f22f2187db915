// A fresh context on the driver's double, and a short way to run hand-written PTX there.
#pragma once

#include <cuda.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "cuda_double.h"

#define ONNXC_EXPECT_OK(call) EXPECT_EQ(call, CUDA_SUCCESS) << cuda_double_last_message()

namespace onnxc {

using Words = std::vector<uint32_t>;
inline constexpr uint32_t kPoison = 0x7FFB7FFB;

struct Grid {
  unsigned blocks = 1;
  unsigned threads = 32;
  unsigned shared_bytes = 1024;
};

// The entry k(data), with `body` after these lines:
//   %t = the thread's number, %b = the block's, %data = the parameter, %mine = %data + 4 * %t,
//   %shared = the start of dynamic shared memory, %slot = %shared + 4 * %t
// It may use %p0 to %p3, %h0 to %h3 of 16 bits, %r0 to %r15 of 32, and %d0 to %d3 of 64.
std::string module_with(const std::string& body, const std::string& directives = "");

class Card : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  static CUfunction function_with(const std::string& body, const std::string& directives = "");
  static CUdeviceptr upload(const Words& words);
  static Words download(CUdeviceptr address, size_t count);
  static CUresult launch(CUfunction function, CUdeviceptr data, Grid grid = {},
                         CUstream stream = nullptr);
  static CUstream new_stream(unsigned flags = CU_STREAM_NON_BLOCKING);

  // What the kernel makes of the words.
  static Words run(const std::string& body, const Words& words, Grid grid = {});
  // The sticky error, which it then clears.
  static CUresult fault_of(const std::string& body, Grid grid, std::string& message);
};

}  // namespace onnxc
