// Element-wise operations on a GPU, and the functions that stand in for the C library there.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <numbers>

#include "harness/elementwise_cases.h"
#include "unit/codegen/gpu/gpu_generator.h"

namespace onnxc {
namespace {

class GpuElementwise : public testing::TestWithParam<DType> {};

TEST_P(GpuElementwise, SpecialValues) {
  for (const int lanes : {1, 8}) {  // NVPTX has other instructions for vectors of narrow types.
    const std::vector<RuntimeValue> inputs = special_inputs(GetParam(), lanes);
    CompiledGraph compiled(all_operations(GetParam(), true, lanes),
                           api::CompileOptions{.target = test_gpus().front(), .verify = true});
    EXPECT_EQ(std::ranges::count(compiled.steps(), "evaluate"), 0);
    expect_like_evaluator(*all_operations(GetParam(), true, lanes), inputs, compiled.run(inputs),
                          CLibrary::Absent);
  }
}

INSTANTIATE_TEST_SUITE_P(, GpuElementwise, testing::ValuesIn(kGeneratedTypes),
                         [](const auto& test) { return std::string(name_of(test.param)); });

// ONNX leaves these undefined. They wrap, or saturate at 64 bits, as the evaluator's do. Past 2^31,
// a conversion to fewer bits gives 0, as on x86.
TEST(GpuCast, OfFloatsThatTheIntegerCannotHold) {
  const std::vector<double> near = {std::nan(""), -1.5, 300.7, -129.5, 70000, -40000, 2e9, -2e9};
  const std::vector<double> far = {3e9, -3e9, 1e19, -1e19, 0x1p63, 0x1p64, HUGE_VAL, -HUGE_VAL};
  for (const DType from : {DType::F32, DType::F64}) {
    for (const DType to : kGeneratedTypes) {
      if (!is_integer(to)) continue;
      const std::string text =
          fmt::format("x = input {}[8]; y = cast x {}; return y", name_of(from), name_of(to));
      CompiledGraph compiled = compile_for(test_gpus().front(), text);
      for (const std::vector<double>& values : {near, far}) {
        const std::vector<RuntimeValue> inputs = {Tensor::of_floats(from, {8}, values)};
        std::vector<RuntimeValue> expected = evaluate_text(text, inputs);
        if (values == far && bit_width(to) < 64 && to != DType::U32)
          expected = {Tensor::of_integers(to, {8}, std::vector<int64_t>(8))};
        EXPECT_TRUE(all_close(compiled.run(inputs), expected)) << text;
      }
    }
  }
}

using Exact = long double;

double ulps_between(double actual, Exact exact, DType dtype) {
  const bool is_single = dtype == DType::F32;
  const double rounded = is_single ? static_cast<float>(exact) : static_cast<double>(exact);
  if (std::isnan(actual) && std::isnan(exact)) return 0;
  if (actual == rounded && std::signbit(actual) == std::signbit(rounded)) return 0;
  if (!std::isfinite(actual) || !std::isfinite(rounded) || exact == 0)
    return std::numeric_limits<double>::infinity();
  const int exponent = std::max(std::ilogb(exact), is_single ? -126 : -1022);
  return static_cast<double>(
      std::ldexp(std::abs(actual - exact), (is_single ? 23 : 52) - exponent));
}

// ONNXC_EXHAUSTIVE=1 tries a hundred times as many.
int sample_count() { return std::getenv("ONNXC_EXHAUSTIVE") != nullptr ? 200'000 : 2000; }

// Any bits, moderate sizes, and the neighbours of 1 and of the multiples of pi / 2.
std::vector<double> arguments(DType dtype, uint32_t seed) {
  std::mt19937_64 random(seed);
  const auto fraction = [&] { return (static_cast<double>(random()) * 0x1p-63) - 1; };
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  // The first is the double that lies nearest to a multiple of pi / 2.
  std::vector<double> xs = {0x1.6ac5b262ca1ffp+849,
                            0.0,
                            -0.0,
                            1,
                            -1,
                            709.78,
                            710.47,
                            -745.1,
                            0x1p30,
                            0x1.0000000000001p30,
                            1e22,
                            0x1p-1074,
                            std::numeric_limits<double>::max()};
  while (std::ssize(xs) < sample_count()) {
    xs.push_back(dtype == DType::F32 ? std::bit_cast<float>(static_cast<uint32_t>(random()))
                                     : std::bit_cast<double>(random()));
    xs.push_back(std::ldexp(fraction(), below(12) - 1));
    xs.push_back(fraction() * 2);
    xs.push_back(1 + std::ldexp(fraction(), -below(54)));
    xs.push_back(std::round(std::ldexp(fraction(), below(50))) * (std::numbers::pi / 2));
  }
  xs.resize(sample_count());
  return xs;
}

struct MathFunction {
  const char* name;
  Exact (*exact)(Exact, Exact);
  double ulps;               // As codegen/loop/libm/libm.h promises.
  bool has_own_f32 = false;  // codegen/loop/math.cpp has it, and its tests.

  friend void PrintTo(const MathFunction& function, std::ostream* out) { *out << function.name; }
};

void expect_within_bound(const MathFunction& function, DType dtype,
                         const std::vector<double>& first, const std::vector<double>& second) {
  const std::string_view name = function.name;
  const char* operands = name == "power" || name == "remainder" ? "x y" : "x";
  const std::string text =
      fmt::format("x = input {0}[{1}]; y = input {0}[{1}]; z = {2} {3}; return z", name_of(dtype),
                  first.size(), name, operands);
  const std::vector<RuntimeValue> inputs = {Tensor::of_floats(dtype, {std::ssize(first)}, first),
                                            Tensor::of_floats(dtype, {std::ssize(first)}, second)};
  const std::vector<double> xs = inputs[0].tensor().to_floats();
  const std::vector<double> ys = inputs[1].tensor().to_floats();
  const std::vector<double> zs =
      compile_for(test_gpus().front(), text).run(inputs)[0].tensor().to_floats();
  std::vector<double> errors(xs.size());
  for (size_t i = 0; i < xs.size(); ++i)
    errors[i] = ulps_between(zs[i], function.exact(xs[i], ys[i]), dtype);
  const auto worst = std::ranges::max_element(errors) - errors.begin();
  EXPECT_LE(errors[worst], function.ulps) << fmt::format(
      "{} of {} and {} is {} in {}", name, xs[worst], ys[worst], zs[worst], name_of(dtype));
}

class GpuMath : public testing::TestWithParam<MathFunction> {};

TEST_P(GpuMath, IsWithinItsBound) {
  for (const DType dtype : {DType::F64, DType::F32}) {
    if (dtype == DType::F32 && GetParam().has_own_f32) continue;
    std::vector<double> second = arguments(dtype, 2);
    std::ranges::shuffle(second, std::mt19937(3));
    expect_within_bound(GetParam(), dtype, arguments(dtype, 1), second);
  }
}

constexpr MathFunction kPower = {"power", [](Exact x, Exact y) { return std::pow(x, y); }, 1};
constexpr MathFunction kFunctions[] = {
    {"exp", [](Exact x, Exact) { return std::exp(x); }, 1, true},
    {"expm1", [](Exact x, Exact) { return std::expm1(x); }, 3, true},
    {"log", [](Exact x, Exact) { return std::log(x); }, 1, true},
    {"log1p", [](Exact x, Exact) { return std::log1p(x); }, 3, true},
    {"tanh", [](Exact x, Exact) { return std::tanh(x); }, 3, true},
    {"erf", [](Exact x, Exact) { return std::erf(x); }, 3, true},
    {"sin", [](Exact x, Exact) { return std::sin(x); }, 3},
    {"cos", [](Exact x, Exact) { return std::cos(x); }, 3},
    {"tan", [](Exact x, Exact) { return std::tan(x); }, 5},
    {"asin", [](Exact x, Exact) { return std::asin(x); }, 3},
    {"acos", [](Exact x, Exact) { return std::acos(x); }, 3},
    {"atan", [](Exact x, Exact) { return std::atan(x); }, 3},
    {"sinh", [](Exact x, Exact) { return std::sinh(x); }, 3},
    {"cosh", [](Exact x, Exact) { return std::cosh(x); }, 3},
    {"asinh", [](Exact x, Exact) { return std::asinh(x); }, 3},
    {"acosh", [](Exact x, Exact) { return std::acosh(x); }, 3},
    {"atanh", [](Exact x, Exact) { return std::atanh(x); }, 3},
    {"remainder", [](Exact x, Exact y) { return std::fmod(x, y); }, 0},
    kPower};

INSTANTIATE_TEST_SUITE_P(, GpuMath, testing::ValuesIn(kFunctions),
                         [](const auto& test) { return test.param.name; });

// The exponent magnifies the error of the logarithm most where the result is about to overflow.
TEST(GpuPower, IsAccurateToTheEndsOfItsRange) {
  for (const DType dtype : {DType::F64, DType::F32}) {
    std::mt19937 random(1);
    const auto fraction = [&] { return static_cast<double>(random()) * 0x1p-32; };
    std::vector<double> xs(sample_count());
    std::vector<double> ys(xs.size());
    for (size_t i = 0; i < xs.size(); ++i) {
      xs[i] = 0.6 + fraction();
      ys[i] = ((2 * fraction()) - 1) * (dtype == DType::F32 ? 104 : 745) / std::log(xs[i]);
    }
    expect_within_bound(kPower, dtype, xs, ys);
  }
}

// Models cast such powers to integers.
TEST(GpuPower, IsExactWhereItCanBe) {
  for (const DType dtype : {DType::F64, DType::F32}) {
    std::vector<double> xs;
    std::vector<double> ys;
    for (int x = 2; x < 300; ++x) {
      for (int y = 1; std::pow(x, y) <= (dtype == DType::F32 ? 0x1p24 : 0x1p53); ++y) {
        xs.push_back(x % 3 == 0 ? -x : x);
        ys.push_back(y);
      }
      xs.push_back(x * x);
      ys.push_back(0.5);
    }
    expect_within_bound({kPower.name, kPower.exact, 0}, dtype, xs, ys);
  }
}

}  // namespace
}  // namespace onnxc
