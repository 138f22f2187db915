#include <fmt/core.h>

#include <limits>

#include "unit/codegen/gpu/gpu_generator.h"

namespace onnxc {
namespace {

constexpr const char* kKernel = "matrix-vector";
constexpr const char* kQuantisedKernel = "quantised-matrix-vector";
constexpr const char* kEpilogue =
    "c = matmul a b; bias = weights f32[N]; s = add c bias; y = abs s; h = cast s f16; return y, h";

std::string product(const std::string& left, const std::string& right,
                    const std::string& sums = "f32") {
  return fmt::format("a = input {}[M,K]; b = {}[K,N]; c = matmul a b : {}[M,N]; return c", left,
                     right, sums);
}

// N columns of G blocks. `scales` is the shape of the scales, and `zeros` makes the zero points.
std::string quantised(const std::string& dtype, int block, const std::string& scales,
                      const std::string& zeros, const std::string& rest = kEpilogue) {
  return fmt::format(
      "q = weights {0}[N,G,{1}]; k = weights f32[{2}]; {3}; d = dequantize q z k;"
      "r = reshape d [N,G*{1}]; b = transpose r [1,0]; a = input f32[M,G*{1}]; {4}",
      dtype, block, scales, zeros, rest);
}

constexpr const char* kSharedZero = "z = constant f32[1,1,1] 8";

std::vector<GeneratorCase> plain_cases() {
  return {
      {"weights",
       kKernel,
       std::string("a = input f32[M,K]; b = weights f32[K,N];") + kEpilogue,
       {"M=1 K=72 N=37", "M=3 K=131 N=5", "M=8 K=16 N=3", "M=2 K=0 N=3", "M=1 K=132 N=531"},
       "M"},
      {"values",
       kKernel,
       "a = input f32[B,M,K]; b = input f32[B,K,24]; c = matmul a b; return c",
       {"B=2 M=1 K=37", "B=3 M=5 K=9", "B=1 M=2 K=1301"},
       "BK"},
      {"keys_of_grouped_queries",
       kKernel,
       "a = input f32[B,3,M,16]; k = input f32[B,1,N,16]; b = transpose k [0,1,3,2];"
       "c = matmul a b; return c",
       {"B=2 M=1 N=37", "B=1 M=2 N=1"},
       "N"},
      {"odd_sizes", kKernel, product("f32", "input f32"), {"M=2 K=19 N=37", "M=1 K=1 N=1"}, "KN"},
      {"many_small_matrices",
       kKernel,
       "a = input f32[B,4,4]; b = input f32[B,4,4]; c = matmul a b; return c",
       {"B=77"}},
      {"unaligned_views",
       kKernel,
       "p = input f32[21,M]; t = transpose p [1,0]; a = slice t [0,20] [1,-1] [M,20];"
       "q = input f32[N,21]; s = slice q [0,1] [1,1] [N,20]; b = transpose s [1,0];"
       "c = matmul a b; return c",
       {"M=2 N=7"}},
      {"depth_shared_by_blocks",
       kKernel,
       "a = input f32[M,K]; q = input f32[N,K]; b = transpose q [1,0]; c = matmul a b; return c",
       {"M=1 K=9001 N=2", "M=2 K=33000 N=1"}},
      {"blocked_sums",
       kKernel,
       "a = input f32[M,K]; b = input f32[K,97]; c = matmul a b; return c",
       {"M=1 K=4500"}},
      {"halves", kKernel, product("f16", "weights f16"), {"M=2 K=72 N=9", "M=1 K=6 N=3"}},
      {"bf16_values", kKernel, product("bf16", "input bf16"), {"M=8 K=18 N=16"}},
      {"widened",
       kKernel,
       std::string("a = input f32[M,K]; w = weights f16[K,N]; b = cast w f32;") + kEpilogue,
       {"M=1 K=136 N=11"}},
      {"mixed_bytes",
       kKernel,
       product("u8", "weights i8", "i32"),
       {"M=3 K=96 N=7", "M=1 K=12 N=2"}},
      {"signed_bytes", kKernel, product("i8", "weights i8", "i32"), {"M=1 K=1040 N=3"}},
      {"bytes_as_input", kKernel, product("u8", "input i8", "i32"), {"M=2 K=12 N=16"}},
      {"pairs", kKernel, product("i16", "weights i16", "i32"), {"M=2 K=24 N=5"}},
      {"doubles", kKernel, product("f64", "weights f64", "f64"), {"M=8 K=22 N=5"}},
      {"long_integers", kKernel, product("i64", "input i64", "i64"), {"M=8 K=5 N=70"}},
      {"convolution_of_one_pixel",
       kKernel,
       "x = input f32[M,K,1,1]; w = weights f32[N,K,1,1]; bias = weights f32[N,1,1];"
       "c = convolution x w [1,1] [1,1] [1,1] [0,0] 1 [1,1]; y = add c bias; return y",
       {"M=1 K=20 N=7", "M=6 K=3 N=9", "M=9 K=20 N=7", "M=5 K=20 N=7"}},
      {"tf32",
       kKernel,
       "a = input f32[M,K]; b = weights f32[K,N]; c = matmul a b tf32; return c",
       {"M=2 K=40 N=5"}},
  };
}

// A number of rows over 8 reaches the tiled kernel, which reads the same weights.
std::vector<GeneratorCase> quantised_cases() {
  const std::string whole = "u = weights u4[N,G,1]; z = cast u f32";
  return {
      {"four_bits",
       kQuantisedKernel,
       quantised("u4", 32, "N,G,1", kSharedZero),
       {"M=1 G=5 N=19", "M=8 G=2 N=8", "M=1 G=9 N=261", "M=21 G=3 N=19"},
       "M"},
      {"signed_with_zero_points",
       kQuantisedKernel,
       quantised("i4", 128, "N,G,1", whole),
       {"M=2 G=3 N=11", "M=9 G=1 N=3"}},
      {"short_blocks_and_fractional_zero_points",
       kQuantisedKernel,
       quantised("u4", 24, "N,G,1", "z = weights f32[N,G,1]"),
       {"M=1 G=3 N=11", "M=9 G=3 N=11"}},
      {"two_bits",
       kQuantisedKernel,
       quantised("u2", 16, "N,G,1", "z = constant f32[1,1,1] 2"),
       {"M=3 G=7 N=9", "M=9 G=7 N=9"}},
      {"bytes_by_column",
       kQuantisedKernel,
       "q = weights i8[K,N]; k = weights f32[1,N]; u = weights i8[1,N]; z = cast u f32;"
       "b = dequantize q z k; a = input f32[M,K]; c = matmul a b; return c",
       {"M=1 K=80 N=13", "M=9 K=80 N=13", "M=1 K=24 N=2", "M=1 K=20000 N=3"}},
      {"bytes_by_tensor",
       kQuantisedKernel,
       "q = weights u8[K,N]; k = constant f32[1,1] 0.03; z = constant f32[1,1] 131;"
       "b = dequantize q z k; a = input f32[M,K]; c = matmul a b; return c",
       {"M=2 K=48 N=13"}},
      {"rounded_to_halves",
       kQuantisedKernel,
       quantised("u4", 32, "N,G,1", kSharedZero, "c = matmul a b f16; return c"),
       {"M=1 G=2 N=9", "M=9 G=2 N=9"}},
      {"rounded_to_bf16",
       kQuantisedKernel,
       quantised("u4", 32, "N,G,1", whole, "c = matmul a b bf16; return c"),
       {"M=1 G=2 N=9", "M=9 G=2 N=9"}},
  };
}

INSTANTIATE_TEST_SUITE_P(FewRows, GpuGenerator, testing::ValuesIn(plain_cases()), case_name);
INSTANTIATE_TEST_SUITE_P(QuantisedWeights, GpuGenerator, testing::ValuesIn(quantised_cases()),
                         case_name);

// Threads past an edge read the last row, column or chunk again, which must not show.
TEST(GpuFewRows, InfinitiesStayInTheirRowAndColumn) {
  constexpr int64_t kDepth = 1028;
  constexpr int64_t kColumns = 3;
  CompiledGraph compiled = compile_for(test_gpus().front(),
                                       "a = input f32[2,1028]; q = input f32[3,1028]; b = "
                                       "transpose q [1,0]; c = matmul a b; return c");
  const double infinity = std::numeric_limits<double>::infinity();
  std::vector<double> left(2 * kDepth, 1);
  std::vector<double> right(kColumns * kDepth, 1);
  left.back() = right.back() = right[(kColumns - 1) * kDepth] = infinity;
  const std::vector<RuntimeValue> inputs = {
      Tensor::of_floats(DType::F32, {2, kDepth}, left),
      Tensor::of_floats(DType::F32, {kColumns, kDepth}, right)};
  EXPECT_EQ(compiled.run(inputs).front().tensor().to_floats(),
            std::vector<double>({kDepth, kDepth, infinity, infinity, infinity, infinity}));
}

TEST(GpuWeights, AreStoredOnceAndStayNarrowForAnyNumberOfRows) {
  const std::string end = "c = matmul a b; return c";
  for (const auto& [bits, text] :
       {std::pair(4 + 1, quantised("u4", 32, "N,G,1", kSharedZero, end)),
        std::pair(16, "a = input f32[M,K]; w = weights f16[K,N]; b = cast w f32;" + end),
        std::pair(32, product("f32", "weights f32"))}) {
    const CompiledGraph compiled = compile_for(
        test_gpus().front(), instantiate(text, parse_sizes("M=1 G=8 K=256 N=64"), Shapes::Dynamic));
    EXPECT_EQ(compiled.weights_bytes(), 256 * 64 * bits / 8);
  }
}

}  // namespace
}  // namespace onnxc
