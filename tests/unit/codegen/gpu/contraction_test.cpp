// The tiled matmul and convolution: each way to load, to multiply, and to share out the depth.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "ir/text.h"
#include "unit/codegen/gpu/gpu_generator.h"

namespace onnxc {
namespace {

// Of an operand such as "input f32" or "weights i8". Unless it is stated, narrow operands are
// widened.
std::string sum_type(const std::string& operand) {
  if (operand.ends_with("64")) return operand.substr(operand.size() - 3);
  return operand.find('f') != std::string::npos ? "f32" : "i32";
}

std::string product_of(const std::string& left, const std::string& right,
                       const std::string& compute = "") {
  return fmt::format("a = {}[M,K]; b = {}[K,N]; c = matmul a b {} : {}[M,N]; return c", left, right,
                     compute, sum_type(left));
}

// Three by three, with padding. The input is NCHW, and has C channels in each group.
std::string convolution_of(const std::string& left, const std::string& right, int stride,
                           int groups = 1, const std::string& compute = "") {
  const std::string pixels = fmt::format("(H+{0}-1)/{0},(W+{0}-1)/{0}", stride);
  return fmt::format(
      "x = {0}[B,{3}*C,H,W]; w = {1}[{3}*F,C,3,3];"
      "c = convolution x w [3,3] [{2},{2}] [1,1] [1,1] {3} {4} : {6}[B,{3}*F,{5}]; return c",
      left, right, stride, groups, compute, pixels, sum_type(left));
}

std::string quantised_product(const std::string& compute) {
  return fmt::format(
      "a = input f32[M,96]; q = weights u4[N,3,32]; s = weights f32[N,3,1];"
      "z = constant f32[1,1,1] 7; d = dequantize q z s; r = reshape d [N,96];"
      "b = transpose r [1,0]; c = matmul a b {}; return c",
      compute);
}

std::vector<GeneratorCase> contraction_cases() {
  const std::string transposed =
      "p = input f16[B,K,72]; a = transpose p [0,2,1]; b = input f16[B,K,40]; "
      "c = matmul a b : f32[B,72,40]; return c";
  return {
      {"residual",
       "matmul",
       "a = input f32[M,K]; b = weights f32[K,N]; r = input f32[M,N]; g = weights f32[N];"
       "c = matmul a b; s = add c g; y = add s r; return y",
       {"M=37 K=68 N=72"},
       "M"},
      {"tf32", "matmul", product_of("input f32", "weights f32", "tf32"), {"M=35 K=132 N=66"}},
      {"tf32_inputs", "matmul", product_of("input f32", "input f32", "tf32"), {"M=19 K=21 N=35"}},
      {"f16", "matmul", product_of("input f16", "weights f16"), {"M=35 K=264 N=70"}, "M"},
      {"bf16_odd_depth", "matmul", product_of("input bf16", "input bf16"), {"M=17 K=35 N=9"}, "K"},
      {"f16_transposed", "matmul", transposed, {"B=2 K=37"}, "K"},
      {"bytes", "matmul", product_of("input u8", "weights i8"), {"M=33 K=528 N=34"}},
      {"signed_bytes",
       "matmul",
       "a = input i8[M,36]; b = input i8[36,N]; c = matmul a b : i32[M,N]; return c",
       {"M=17 N=19"}},
      {"pairs", "matmul", product_of("input i16", "weights i16"), {"M=17 K=38 N=19"}},
      {"pairs_of_widened_bytes",
       "matmul",
       "a = input i16[M,K]; q = weights i8[K,N]; b = cast q i16; c = matmul a b : i32[M,N];"
       "return c",
       {"M=17 K=1030 N=9"}},
      {"wide_integers", "matmul", product_of("input u64", "input u64"), {"M=17 K=11 N=19"}},
      {"widened_weights",
       "matmul",
       "a = input f32[M,K]; h = weights bf16[K,N]; b = cast h f32; c = matmul a b; return c",
       {"M=17 K=1030 N=9"}},
      {"quantised", "matmul", quantised_product(""), {"M=21 N=45"}},
      {"quantised_f16", "matmul", quantised_product("f16"), {"M=21 N=45"}},
      {"reversed_and_repeated",
       "matmul",
       "p = input f32[M,24]; a = slice p [0,23] [1,-1] [M,24]; r = input f32[1,N];"
       "b = broadcast r [24,N]; c = matmul a b; return c",
       {"M=13 N=11"}},
      {"first_layer",
       "convolution",
       convolution_of("input f32", "weights f32", 2),
       {"B=2 C=3 F=16 H=9 W=11"}},
      {"f16_groups",
       "convolution",
       convolution_of("input f16", "weights f16", 1, 2),
       {"B=1 C=24 F=20 H=5 W=6"}},
      {"f16_odd_channels",
       "convolution",
       convolution_of("input f16", "weights f16", 2),
       {"B=1 C=17 F=8 H=5 W=6"}},
      {"byte_pixels",
       "convolution",
       convolution_of("input u8", "weights i8", 2),
       {"B=2 C=4 F=12 H=7 W=6"}},
      {"tf32_pixels",
       "convolution",
       convolution_of("input f32", "weights f32", 1, 1, "tf32"),
       {"B=1 C=136 F=8 H=4 W=3"}},
  };
}

INSTANTIATE_TEST_SUITE_P(Contractions, GpuGenerator, testing::ValuesIn(contraction_cases()),
                         case_name);

Target gpu_with(const std::string& name, int multiprocessors) {
  Target target = named_target(name).value();
  target.gpu->multiprocessors = multiprocessors;
  return target;
}

std::string with_sizes(const std::string& text, const std::string& sizes) {
  return instantiate(text, parse_sizes(sizes), Shapes::Static);
}

bool has_kernel(const CompiledGraph& compiled, const std::string& name) {
  return std::ranges::count(compiled.plan().kernels, name, &plan::Kernel::name) != 0;
}

TEST(GpuContractions, LargeTiles) {
  struct Case {
    std::string gpu, text, sizes, kernel;
  };
  const Case cases[] = {
      {"sm_90", product_of("input f16", "weights f16"), "M=1150 K=328 N=250", "matmul 128x128"},
      {"sm_90", product_of("input f32", "weights f32"), "M=250 K=100 N=124", "matmul 128x128"},
      {"sm_86", product_of("input f32", "weights f32"), "M=250 K=100 N=124", "matmul 128x128"},
      {"sm_80", convolution_of("input u8", "weights i8", 1), "B=2 C=64 F=120 H=9 W=14",
       "convolution 128x128"}};
  for (const Case& test : cases) {
    SCOPED_TRACE(test.text);
    const std::string text = with_sizes(test.text, test.sizes);
    CompiledGraph compiled = compile_for(gpu_with(test.gpu, 1), text);
    EXPECT_TRUE(has_kernel(compiled, test.kernel));
    const std::vector<RuntimeValue> inputs = random_inputs(*parse_graph(text), {});
    EXPECT_TRUE(all_close(compiled.run(inputs), evaluate_text(text, inputs)));
  }
}

TEST(GpuContractions, BlocksShareTheDepthOfFewTilesAndGiveTheSameBits) {
  const std::string text = with_sizes(product_of("input f32", "weights f32"), "M=20 K=3001 N=30");
  CompiledGraph compiled = compile_for(named_target("sm_86").value(), text);
  const std::vector<RuntimeValue> inputs = random_inputs(*parse_graph(text), {});
  const std::vector<RuntimeValue> first = compiled.run(inputs);
  const plan::Plan& plan = compiled.plan();
  const auto has_several_blocks = [&](const plan::Step& step) {
    const auto* call = std::get_if<plan::CallKernel>(&step.action);
    return call != nullptr && plan.expressions[call->tasks].value > 1;
  };
  EXPECT_EQ(std::ranges::count_if(plan.regions.front().steps, has_several_blocks), 1);
  EXPECT_TRUE(has_kernel(compiled, "matmul 32x32"));
  EXPECT_TRUE(all_close(first, evaluate_text(text, inputs)));
  EXPECT_TRUE(compiled.run(inputs).front().tensor() == first.front().tensor());
}

TEST(GpuContractions, LayersOfOtherSizesShareKernelsAndWeightsAreStoredOnce) {
  const std::string text = instantiate(
      "x = input f32[M,256]; u = weights f32[256,384]; v = weights f32[384,320];"
      "a = matmul x u; b = matmul a v; return b",
      {}, Shapes::Dynamic);
  const CompiledGraph compiled = compile_for(named_target("sm_86").value(), text);
  const auto is_tiled = [](const plan::Kernel& kernel) { return kernel.name == "matmul 64x64"; };
  EXPECT_EQ(std::ranges::count_if(compiled.plan().kernels, is_tiled), 1);
  EXPECT_EQ(compiled.weights_bytes(), 384 * (256 + 320) * sizeof(float));
}

TEST(GpuContractions, AProgramChecksTheMatrixInstructionsThatItUses) {
  const auto instructions = [](const std::string& gpu, const std::string& text) {
    const CompiledGraph compiled =
        compile_for(named_target(gpu).value(), with_sizes(text, "M=16 K=64 N=16"));
    std::vector<std::string> names;
    for (const plan::KnownAnswer& check : compiled.plan().known_answers)
      names.push_back(check.instruction);
    return names;
  };
  using Names = std::vector<std::string>;
  EXPECT_EQ(instructions("sm_86", product_of("input f32", "input f32")), Names{});
  EXPECT_EQ(instructions("sm_80", product_of("input f32", "input f32")), Names{"mma.m16n8k8.tf32"});
  EXPECT_EQ(instructions("sm_86", product_of("input u8", "input i8")), Names{"mma.m16n8k32.u8.s8"});
}

// ---- float32 stays float32: by FMA on sm_86, and by three TF32 products on sm_80

using Fill = std::function<double(std::mt19937&)>;
constexpr int64_t kSide = 16;
constexpr double kMostRoundings = 10;

double fraction(std::mt19937& random) { return static_cast<double>(random()) * 0x1p-32; }

Tensor filled(const Extents& extents, const Fill& fill, std::mt19937& random) {
  std::vector<double> values(element_count(extents));
  for (double& value : values) value = fill(random);
  return Tensor::of_floats(DType::F32, extents, values);
}

// The largest error, in roundings of the sum of the terms' sizes. Infinities and NaN must be where
// the formula has them.
double roundings(const Target& gpu, const Tensor& left, const Tensor& right) {
  const int64_t depth = left.extents()[1];
  CompiledGraph compiled =
      compile_for(gpu, with_sizes(product_of("input f32", "input f32"),
                                  fmt::format("M={0} K={1} N={0}", kSide, depth)));
  const std::vector<RuntimeValue> inputs = {left, right};
  const std::vector<double> result = compiled.run(inputs).front().tensor().to_floats();
  const std::vector<double> a = left.to_floats();
  const std::vector<double> b = right.to_floats();
  double worst = 0;
  for (int64_t at = 0; at < kSide * kSide; ++at) {
    double sum = 0;
    double size = 0;
    for (int64_t k = 0; k < depth; ++k) {
      const double term = a[(at / kSide * depth) + k] * b[(k * kSide) + (at % kSide)];
      sum += term;
      size += std::abs(term);
    }
    if (std::isfinite(sum) && std::isfinite(result[at])) {
      worst = std::max(worst, std::abs(result[at] - sum) / (size * 0x1p-24));
    } else if (sum != result[at] && !(std::isnan(sum) && std::isnan(result[at]))) {
      return std::numeric_limits<double>::infinity();
    }
  }
  return worst;
}

TEST(GpuContractions, SplitProductsAreAsAccurateAsFma) {
  const auto sized = [](int least, int exponents) -> Fill {
    return [=](std::mt19937& random) {
      const int exponent = least + static_cast<int>(random() % exponents);
      return std::ldexp(1 + fraction(random), exponent);
    };
  };
  struct Case {
    std::string name;
    int64_t depth;
    Fill left, right;
  };
  const Case cases[] = {{"a long sum of one sign", 20000, sized(0, 1), sized(0, 1)},
                        {"a wide range", 256, sized(-40, 70), sized(-40, 70)},
                        {"tiny by large", 256, sized(-130, 8), sized(60, 8)},
                        {"denormal by large", 256, sized(-148, 8), sized(60, 8)},
                        {"huge products", 256, sized(30, 25), sized(30, 25)},
                        {"denormal by huge", 256, sized(-148, 8), sized(120, 7)}};
  std::mt19937 random(1);
  for (const Case& test : cases) {
    SCOPED_TRACE(test.name);
    const Tensor left = filled({kSide, test.depth}, test.left, random);
    const Tensor right = filled({test.depth, kSide}, test.right, random);
    const double fma = roundings(gpu_with("sm_86", 1), left, right);
    const double split = roundings(gpu_with("sm_80", 1), left, right);
    EXPECT_LE(fma, kMostRoundings);
    EXPECT_LE(split, kMostRoundings);
  }
}

TEST(GpuContractions, InfinitiesNanAndHugeValuesFollowTheFormula) {
  constexpr int64_t kDepth = 2048;  // Several blocks share it.
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  std::mt19937 random(2);
  const Fill small = [](std::mt19937& from) { return fraction(from) - 0.5; };
  Tensor left = filled({kSide, kDepth}, small, random);
  Tensor right = filled({kDepth, kSide}, small, random);
  const std::span<float> a = left.mutable_elements<float>();
  const std::span<float> b = right.mutable_elements<float>();
  a[5] = kInfinity;
  b[5 * kSide] = 0;
  b[(5 * kSide) + 1] = 1;  // Its low part is zero.
  a[(3 * kDepth) + 700] = std::numeric_limits<float>::quiet_NaN();
  a[(9 * kDepth) + 1400] = std::numeric_limits<float>::max();  // It would round to infinity.
  b[(2000 * kSide) + 7] = -kInfinity;
  for (const char* gpu : {"sm_80", "sm_86"})
    EXPECT_LE(roundings(named_target(gpu).value(), left, right), kMostRoundings) << gpu;
}

}  // namespace
}  // namespace onnxc
