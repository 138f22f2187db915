// The driver's double must notice when a generated kernel loses one of its synchronisations.
#include <dlfcn.h>

#include <cstdlib>

#include "gpu/double/cuda_double.h"
#include "ir/text.h"
#include "unit/codegen/gpu/gpu_generator.h"

namespace onnxc {
namespace {

struct Planted {
  const char* name;
  const char* text;
  const char* dropped;  // The start of the statements that the kernel loses.
  const char* message;
};

constexpr const char* kMatmul =
    "a = input f16[64,256]; b = input f16[256,64]; c = matmul a b : f32[64,64]; return c";
constexpr const char* kSplitMatmul =
    "a = input f16[32,4096]; b = input f16[4096,32]; c = matmul a b : f32[32,32]; return c";
constexpr const char* kTranspose = "x = input f32[96,96]; y = transpose x [1,0]; return y";

constexpr Planted kPlanted[] = {
    {"matmul_barrier", kMatmul, "bar.sync", "shared offset"},
    {"matmul_wait", kMatmul, "cp.async.wait", "before the wait"},
    {"matmul_commit", kMatmul, "cp.async.commit", "before the wait"},
    {"split_matmul_fence", kSplitMatmul, "membar", "another block"},
    {"transpose_barrier", kTranspose, "bar.sync", "race"},
};

// Null with a real driver.
template <typename Function>
Function* from_double(const char* name) {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  return driver == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(driver, name));
}

class PlantedInKernel : public testing::TestWithParam<Planted> {};

TEST_P(PlantedInKernel, IsCaught) {
  const auto set = from_double<decltype(cuda_double_set)>("cuda_double_set");
  if (set == nullptr) GTEST_SKIP() << "only the driver's double can plant a fault";
  const Planted& planted = GetParam();
  const std::vector<RuntimeValue> inputs = random_inputs(*parse_graph(planted.text), {});
  const auto run = [&] { return compile_for(test_gpus().front(), planted.text).run(inputs); };
  const auto run_with_fault = [&] {
    set("DROP", planted.dropped);
    try {
      run();
    } catch (const Error& error) {
      std::_Exit(error.diagnostics().front().kind == Kind::GpuFailed ? 1 : 2);
    }
  };
  // The error is sticky, so it gets a process of its own, and a fork would have no driver.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run_with_fault(), testing::ExitedWithCode(1), planted.message);
  EXPECT_TRUE(all_close(run(), evaluate_text(planted.text, inputs)));
}

INSTANTIATE_TEST_SUITE_P(Double, PlantedInKernel, testing::ValuesIn(kPlanted),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace onnxc
