#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "unit/codegen/gpu/gpu_generator.h"

namespace onnxc {
namespace {

// The text makes the tensor `x`, with its channels last in memory.
std::string nhwc_input(const std::string& dtype, const std::string& channels) {
  return fmt::format("p = input {}[B,H,W,{}]; x = transpose p [0,3,1,2];", dtype, channels);
}

std::string pool(const std::string& input, const std::string& window) {
  return fmt::format("{} y = window_reduce x {}; return y", input, window);
}

constexpr const char* kSame = "[3,3] [1,1] [1,1] [1,1]";

// C input channels and F filters in each of the groups.
std::string convolution(const std::string& left, const std::string& right, int groups,
                        const std::string& rest) {
  return fmt::format("{} w = weights {}[{}*F,C,3,3]; c = convolution x w {} {} {}",
                     nhwc_input(left, fmt::format("{}*C", groups)), right, groups, kSame, groups,
                     rest);
}

std::vector<GeneratorCase> pool_cases() {
  const std::string planar = "x = input f32[B,C,H,W];";
  const std::string halving = "[3,3] [2,2] [1,1] [1,1] [(H+1)/2,(W+1)/2]";
  const std::string global = "[H,W] [1,1] [1,1] [0,0] [1,1]";
  return {
      {"tiles_of_pixels",
       "pool",
       pool(nhwc_input("f32", "32"), "max " + halving),
       {"B=1 H=5 W=9", "B=2 H=33 W=61", "B=1 H=0 W=3"}},
      {"planes", "pool", pool(planar, "add " + halving), {"B=2 C=3 H=5 W=9"}, "CW"},
      {"bytes", "pool", pool(nhwc_input("i8", "16"), "min " + halving), {"B=2 H=4 W=7"}},
      {"halves", "pool", pool(nhwc_input("f16", "8"), "max " + halving), {"B=2 H=4 W=7"}},
      {"products", "pool", pool(nhwc_input("i64", "6"), "multiply " + halving), {"B=1 H=4 W=7"}},
      {"reversed_and_cropped",
       "pool",
       pool("p = input f64[B,C,H,W]; x = slice p [0,0,0,W-1] [1,1,1,-1] [B,C,H,W];",
            "add [2,11] [1,3] [2,2] [-1,4] [H,W/2]"),
       {"B=1 C=2 H=4 W=19"},
       "W"},
      {"vast_window",
       "pool",
       pool("x = input f32[B,4,5];", "max [1099511627776] [1] [2] [549755813889] [3]"),
       {"B=2"}},
      {"global",
       "shared-pool",
       pool(nhwc_input("f32", "12"), "add " + global),
       {"B=2 H=7 W=7", "B=1 H=37 W=41", "B=1 H=0 W=2"},
       "W"},
      {"global_planes",
       "shared-pool",
       pool(planar, "max " + global),
       {"B=2 C=3 H=9 W=11", "B=1 C=1 H=40 W=70"}},
      {"global_bools",
       "shared-pool",
       pool(nhwc_input("bool", "8"), "min [6,9] [3,3] [1,1] [5,8] [2,2]"),
       {"B=1 H=7 W=9"}},
  };
}

std::vector<GeneratorCase> convolution_cases() {
  const std::string plain = "[H,W]; return c";
  const std::string swish =
      "[H,W]; bias = weights f32[32,1,1]; s = add c bias; g = sigmoid s; y = multiply s g;"
      "h = cast y f16; return y, h";
  return {
      {"depthwise",
       "depthwise",
       convolution("f32", "f32", 32, swish),
       {"B=2 C=1 F=1 H=3 W=5", "B=1 C=1 F=1 H=17 W=31"}},
      {"groups_of_halves",
       "groupwise",
       convolution("f16", "f16", 4, ": f32[B,4*F,H,W]; return c"),
       {"B=2 C=2 F=1 H=3 W=5"}},
      {"depthwise_halves",
       "depthwise",
       nhwc_input("f16", "16") + "w = weights f16[16,1,3,3]; c = convolution x w " + kSame +
           " 16 [H,W]; return c",
       {"B=2 H=3 W=5"}},
      {"multiplier",
       "depthwise",
       convolution("f32", "f32", 5, plain),
       {"B=2 C=1 F=4 H=3 W=5", "B=1 C=1 F=3 H=4 W=2"},
       "W"},
      {"groups",
       "groupwise",
       convolution("f32", "f32", 4, plain),
       {"B=1 C=4 F=4 H=3 W=5", "B=1 C=8 F=8 H=11 W=27", "B=1 C=3 F=18 H=2 W=3",
        "B=1 C=130 F=2 H=2 W=3", "B=1 C=0 F=2 H=2 W=3"}},
      {"groups_of_bytes",
       "groupwise",
       convolution("u8", "i8", 3, ": i32[B,3*F,H,W]; return c"),
       {"B=1 C=8 F=4 H=3 W=5"}},
      {"groups_of_bf16",
       "groupwise",
       convolution("bf16", "bf16", 3, ": f32[B,3*F,H,W]; return c"),
       {"B=1 C=2 F=6 H=3 W=5"}},
      {"groups_in_tf32",
       "groupwise",
       convolution("f32", "f32", 2, "tf32 " + plain),
       {"B=1 C=16 F=4 H=3 W=5"}},
      {"long_filters",
       "depthwise",
       "p = input f32[B,W,64]; x = transpose p [0,2,1]; w = weights f32[64,1,13];"
       "c = convolution x w [13] [1] [2] [12] 64 [W]; return c",
       {"B=1 W=20", "B=1 W=261"}},
      {"global_filters_as_input",
       "shared-depthwise",
       "x = input f32[B,6,H,W]; w = input f32[6,1,7,7];"
       "c = convolution x w [7,7] [1,1] [1,1] [1,0] 6 [2,1]; return c",
       {"B=1 H=7 W=7"}},
  };
}

INSTANTIATE_TEST_SUITE_P(Pools, GpuGenerator, testing::ValuesIn(pool_cases()), case_name);
INSTANTIATE_TEST_SUITE_P(NarrowGroups, GpuGenerator, testing::ValuesIn(convolution_cases()),
                         case_name);

TEST(GpuWindows, PaddingTimesAnInfiniteWeightIsNaN) {
  CompiledGraph compiled = compile_for(test_gpus().front(),
                                       "x = input f32[1,2,2]; w = input f32[2,1,3];"
                                       "c = convolution x w [3] [1] [1] [1] 2 [2]; return c");
  const double infinity = std::numeric_limits<double>::infinity();
  const std::vector<RuntimeValue> inputs = {
      Tensor::of_floats(DType::F32, {1, 2, 2}, {1, 2, 3, 4}),
      Tensor::of_floats(DType::F32, {2, 1, 3}, {infinity, 1, 1, 1, 1, 1})};
  const std::vector<double> result = compiled.run(inputs).front().tensor().to_floats();
  EXPECT_TRUE(std::isnan(result[0]));
  EXPECT_EQ(std::vector(result.begin() + 1, result.end()), std::vector({infinity, 7.0, 7.0}));
}

}  // namespace
}  // namespace onnxc
