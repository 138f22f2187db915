// Long sums, non-finite values, bad indices, and the functions of codegen/loop/arithmetic.h.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "harness/compiled_graph.h"
#include "unit/base/support/fixtures.h"
#include "unit/ir/evaluator/literals.h"

namespace onnxc::codegen::cpu {
namespace {

Tensor filled(const Extents& extents, float value) {
  Tensor tensor = Tensor::uninitialized(DType::F32, extents);
  std::fill_n(tensor.mutable_elements<float>().data(), tensor.size(), value);
  return tensor;
}

// Equal terms are the worst case: their roundings all fall the same way. Summed one by one in f32,
// a million of them are off by 1 %.
TEST(LongSums, StayAccurate) {
  constexpr float kTerm = 0.1F;
  constexpr int64_t kTerms = 1'000'000;
  const std::vector<std::pair<Extents, std::string>> cases = {
      {{2, kTerms}, "y = reduce x add [1]"},
      {{kTerms, 2}, "y = reduce x add [0]"},
      {{kTerms / 2, 2, 2}, "y = reduce x add [0,2]"},
      {{kTerms}, "s = scan x add 0; y = slice s [999999] [1] [1]"},
      {{1, 1, 1000, 1000}, "y = window_reduce x add [1000,1000] [1,1] [1,1] [0,0] [1,1]"},
      {{2, kTerms}, "w = input f32[1000000,1]; y = matmul x w"},
      {{1, 40000, 5, 5},
       "w = input f32[1,40000,5,5]; y = convolution x w [5,5] [1,1] [1,1] [0,0] 1 [1,1]"},
  };
  for (const auto& [extents, sum] : cases) {
    const std::string text =
        fmt::format("x = input {}; {}; return y", describe(DType::F32, extents), sum);
    std::vector<RuntimeValue> inputs = {filled(extents, kTerm)};
    const auto graph = parse_graph(text);
    if (graph->root().inputs.size() > 1)
      inputs.emplace_back(filled(graph->at(graph->root().inputs[1]).type.extents(), 1));
    for (const char* target : kTargetNames) {
      for (const double total : CompiledGraph(text, target).run(inputs)[0].tensor().to_floats())
        EXPECT_NEAR(total / (double{kTerm} * kTerms), 1, 3e-5) << target << ": " << sum;
    }
  }
}

TEST(LongSums, VarianceSurvivesALargeMean) {
  std::vector<double> values(4096);
  for (size_t i = 0; i < values.size(); ++i) values[i] = i % 2 == 0 ? 10'001 : 9'999;
  const std::vector<RuntimeValue> inputs = {Tensor::of_floats(DType::F32, {4096}, values)};
  for (const char* target : kTargetNames) {
    CompiledGraph compiled(R"(
      x = input f32[4096]; n = constant f32[] 4096; s = reduce x add [0]; mean = divide s n
      d = subtract x mean; q = multiply d d; t = reduce q add [0]; variance = divide t n
      return variance)",
                           target);
    EXPECT_NEAR(compiled.run(inputs)[0].tensor().to_floats()[0], 1, 1e-5) << target;
  }
}

TEST(NonFiniteValues, PassThroughReductions) {
  const std::string text = R"(
    x = input f32[1,4,5]; rows = reduce x max [2]; columns = reduce x min [1]; sums = reduce x add [2]
    first = arg_reduce x max 2 false; last = arg_reduce x min 2 true; running = scan x max 2
    pooled = window_reduce x max [2] [1] [1] [1] [7]
    least = reduce x min [2]; most = reduce x max [1]
    return rows, columns, least, most, sums, first, last, running, pooled)";
  const std::vector<RuntimeValue> inputs = literals(
      {"f32[1,4,5] [1,nan,3,nan,2, -inf,-inf,-inf,-inf,-inf, inf,0,-inf,inf,1, 5,4,3,2,nan]"});
  for (const char* target : kTargetNames)
    EXPECT_EQ(show(CompiledGraph(text, target).run(inputs)), show(evaluate_text(text, inputs)))
        << target;
}

TEST(BadIndices, AreReportedWithTheirValue) {
  for (const char* use : {"y = gather x i [-1] [19]", "u = cast i f32; y = scatter x u i [-1] add",
                          "g = gather x i [-1] [19]; y = reduce g add [0]"}) {
    for (const char* target : kTargetNames) {
      CompiledGraph compiled(fmt::format("x = input f32[n]; i = input i64[19]; {}; return y", use),
                             target);
      for (const int64_t bad :
           {int64_t{5}, int64_t{-6}, int64_t{1} << 32, std::numeric_limits<int64_t>::min()}) {
        for (const int position : {0, 9, 18}) {
          std::vector<int64_t> indices(19, -5);
          indices[position] = bad;
          const std::vector<RuntimeValue> inputs = {filled({5}, 1),
                                                    Tensor::of_integers(DType::I64, {19}, indices)};
          EXPECT_TRUE(refuses([&] { compiled.run(inputs, 2); }, Kind::IndexOutOfRange,
                              {fmt::format("index {} ", bad)}))
              << target << ": " << use;
        }
      }
    }
  }
}

struct Approximation {
  const char* name;
  double (*exact)(double);
  double ulps;  // As codegen/loop/arithmetic.h promises.
  double flushed_below = 0;

  friend void PrintTo(const Approximation& function, std::ostream* out) { *out << function.name; }
};

double ulps_between(float actual, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (actual == rounded || (std::isnan(actual) && std::isnan(exact))) return 0;
  if (!std::isfinite(actual) || !std::isfinite(rounded))
    return std::numeric_limits<double>::infinity();
  constexpr uint64_t kExponentBits = uint64_t{0x7ff} << 52;
  const auto power_of_two = std::bit_cast<double>(std::bit_cast<uint64_t>(exact) & kExponentBits);
  return std::abs(actual - exact) / (std::max(power_of_two, 0x1p-126) * 0x1p-23);
}

CompiledGraph compile_function(const std::string& name) {
  return {fmt::format("x = input f32[n]; y = {} x; return y", name), kTargetNames[0]};
}

class Math : public testing::TestWithParam<Approximation> {};

// ONNXC_EXHAUSTIVE=1 tries every f32.
TEST_P(Math, IsWithinItsBound) {
  constexpr int64_t kPatterns = int64_t{1} << 32;
  const int64_t stride = std::getenv("ONNXC_EXHAUSTIVE") != nullptr ? 1 : 2039;
  const Approximation& function = GetParam();
  CompiledGraph compiled = compile_function(function.name);
  Tensor batch = Tensor::uninitialized(DType::F32, {1 << 16});
  double worst = 0;
  float worst_at = 0;
  for (int64_t bits = 0; bits < kPatterns;) {
    const std::span<float> xs = batch.mutable_elements<float>();
    for (float& x : xs)
      x = std::bit_cast<float>(static_cast<uint32_t>(std::exchange(bits, bits + stride)));
    const Tensor result = compiled.run({{batch}})[0].tensor();
    const float* y = result.elements<float>().data();
    for (const float x : xs) {
      const double exact = function.exact(x);
      const float actual = *y++;
      const double error =
          actual == 0 && std::abs(exact) < function.flushed_below ? 0 : ulps_between(actual, exact);
      if (error > worst) std::tie(worst, worst_at) = std::pair(error, x);
    }
  }
  RecordProperty("ulps", fmt::format("{}", worst));
  EXPECT_LE(worst, function.ulps) << "at " << worst_at;
}

INSTANTIATE_TEST_SUITE_P(
    , Math,
    testing::Values(Approximation{"exp", [](double x) { return std::exp(x); }, 1},
                    Approximation{"expm1", [](double x) { return std::expm1(x); }, 3},
                    Approximation{"sin", [](double x) { return std::sin(x); }, 3},
                    Approximation{"cos", [](double x) { return std::cos(x); }, 3},
                    Approximation{"log", [](double x) { return std::log(x); }, 3},
                    Approximation{"log1p", [](double x) { return std::log1p(x); }, 5},
                    Approximation{"sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); }, 3,
                                  2e-38},
                    Approximation{"tanh", [](double x) { return std::tanh(x); }, 6},
                    Approximation{"erf", [](double x) { return std::erf(x); }, 6}),
    [](const auto& test) { return test.param.name; });

// The sums are all 1. They make it the epilogue of an integer contraction, where GELU takes a
// table.
TEST(Gelu, IsAsAccurateAfterIntegerSums) {
  constexpr int64_t kRows = 512;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  for (const int64_t columns : {64, 5}) {
    const std::string text = fmt::format(
        "a = input u8[{0},1]; x = input f32[{0},{1}]; w = input i8[1,{1}]; l = cast a i32;"
        "r = cast w i32; s = matmul l r; f = cast s f32; z = multiply f x; e = erf z;"
        "one = constant f32[] 1; y = add e one; return y",
        kRows, columns);
    std::vector<double> xs = {-kInfinity, -1e30, -3.9, 0, 3.9, 1e30, kInfinity, std::nan("")};
    const size_t special = xs.size();
    while (std::ssize(xs) < kRows * columns)
      xs.push_back(static_cast<float>((8.4 * xs.size() / (kRows * columns)) - 4.2));
    const std::vector<RuntimeValue> inputs = {
        Tensor::of_floats(DType::U8, {kRows, 1}, std::vector<double>(kRows, 1)),
        Tensor::of_floats(DType::F32, {kRows, columns}, xs),
        Tensor::of_floats(DType::I8, {1, columns}, std::vector<double>(columns, 1))};
    const std::vector<double> ys =
        CompiledGraph(text, "avx512-vnni").run(inputs)[0].tensor().to_floats();
    EXPECT_EQ(std::vector(ys.begin(), ys.begin() + 7), (std::vector<double>{0, 0, 0, 1, 2, 2, 2}));
    EXPECT_TRUE(std::isnan(ys[7]));
    for (size_t i = special; i < xs.size(); ++i)
      ASSERT_NEAR(ys[i], std::erfc(-xs[i]), 3.6e-7) << "at " << xs[i];
  }
}

// Only the operand of a bf16 dot product may lose a denormal.
TEST(Bf16, ACastThatIsSeenKeepsDenormals) {
  const std::string text = "x = input f32[2,32]; y = cast x bf16; return y";
  const std::vector<RuntimeValue> inputs = {filled({2, 32}, 0x1p-130F)};
  EXPECT_EQ(CompiledGraph(text, "avx512-bf16").run(inputs)[0].tensor().to_floats(),
            std::vector<double>(64, 0x1p-130));
}

// A gate that is shut must pass nothing, and GELU of a large negative number must be zero.
TEST(Saturation, IsExact) {
  const std::vector<RuntimeValue> inputs = literals({"f32[7] [-inf,-1e30,-200,0,20,1e30,inf]"});
  EXPECT_EQ(show(compile_function("tanh").run(inputs)), "(f32[7] -1 -1 -1 0 1 1 1)");
  EXPECT_EQ(show(compile_function("erf").run(inputs)), "(f32[7] -1 -1 -1 0 1 1 1)");
  EXPECT_EQ(show(compile_function("sigmoid").run(inputs)), "(f32[7] 0 0 0 0.5 1 1 1)");
}

}  // namespace
}  // namespace onnxc::codegen::cpu
