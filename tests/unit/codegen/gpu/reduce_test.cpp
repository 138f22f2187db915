// Reductions, scans and ArgReduce on a GPU, for each way in which threads share a line.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/text.h"
#include "unit/codegen/gpu/gpu_generator.h"
#include "unit/ir/evaluator/literals.h"

namespace onnxc {
namespace {

const std::string kSoftmax =
    "m = reduce x max [1]; d = subtract x m; e = exp d; s = reduce e add [1]; y = divide e s;"
    "return y";
const std::string kNorm =
    "k = constant f64[] 0.001; one = constant f32[] 1; w = cast x f64; s = reduce w add [1];"
    "a = multiply s k; m = cast a f32; d = subtract x m; q = multiply d d; v = reduce q add [1];"
    "t = add v one; r = sqrt t; n = divide d r; y = multiply n g; return y";

std::vector<GeneratorCase> reduce_cases() {
  return {
      {"softmax_rows",
       "reduce rows",
       "x = input f32[M,N];" + kSoftmax,
       {"M=9 N=128", "M=70 N=3", "M=5 N=20", "M=2 N=1000", "M=1 N=1027", "M=1 N=4099"},
       "N"},
      {"norm_rows",
       "reduce rows",
       "x = input f32[M,N]; g = input f32[N];" + kNorm,
       {"M=3 N=768", "M=5 N=67", "M=1 N=4099", "M=2 N=0"}},
      {"narrow_rows",
       "reduce rows",
       "h = input f16[M,N]; x = cast h f32; q = multiply x x; s = reduce q add [1]; r = sqrt s;"
       "n = divide x r; y = cast n f16; return y",
       {"M=3 N=264"}},
      {"outer_and_inner_axes",
       "reduce rows",
       "x = input f32[B,M,N]; s = reduce x max [0,2]; y = subtract x s; return y",
       {"B=37 M=3 N=8", "B=0 M=2 N=4", "B=300 M=2 N=5"}},
      {"gathered_rows",
       "reduce rows",
       "t = input f32[I,N]; i = input i64[M,1]; x = gather t i [-1,1] [M,N];" + kSoftmax,
       {"I=7 M=5 N=36"}},
      {"other_types",
       "reduce rows",
       "b = input bool[M,N]; c = input i8[M,N]; d = input f64[M,N]; u = input u64[M,N];"
       "p = reduce b min [1]; q = reduce c add [1]; r = reduce d min [1]; s = reduce u max [1];"
       "return p, q, r, s",
       {"M=3 N=1040"}},
      {"row_segments",
       "reduce rows",
       "x = input f32[M,N]; m = reduce x max [1]; d = subtract x m; s = reduce d min [1];"
       "y = divide d s; return y",
       {"M=1 N=66001"}},
      {"pool_columns",
       "reduce columns",
       "x = input f32[B,M,N]; y = reduce x add [1]; return y",
       {"B=2 M=49 N=72", "B=3 M=2 N=130", "B=2 M=1100 N=32", "B=1 M=3000 N=3", "B=1 M=0 N=4"},
       "M"},
      {"norm_columns",
       "reduce columns",
       "x = input f32[B,M,N]; g = input f32[N];" + kNorm,
       {"B=2 M=50 N=12", "B=1 M=1030 N=20"}},
      {"other_types_in_columns",
       "reduce columns",
       "b = input bool[M,N]; c = input i16[M,N]; p = reduce b max [0]; q = reduce c min [0];"
       "return p, q",
       {"M=40 N=12", "M=1100 N=24"}},
      {"scan_rows",
       "scan",
       "x = input f32[M,N]; y = scan x add 1; return y",
       {"M=3 N=40", "M=70 N=3", "M=1 N=2500", "M=2 N=1031", "M=2 N=0"},
       "N"},
      {"scan_columns",
       "scan",
       "x = input i32[B,M,N]; y = scan x add 1; z = scan x min 1; return y, z",
       {"B=2 M=70 N=12", "B=2 M=3 N=37", "B=1 M=1100 N=20"}},
      {"scan_segments", "scan", "x = input i16[N]; y = scan x add 0; return y", {"N=66008"}},
      {"ties_in_rows",
       "reduce rows",
       "x = input i8[M,N]; y = arg_reduce x max 1 false; z = arg_reduce x min 1 true; return y, z",
       {"I=3 M=3 N=200", "I=100 M=1 N=5003", "I=3 M=2 N=1"}},
      {"ties_in_columns",
       "reduce columns",
       "x = input u32[M,N]; y = arg_reduce x max 0 true; z = arg_reduce x min 0 false; return y, z",
       {"I=3 M=21 N=12", "I=50 M=1100 N=20"}},
  };
}

INSTANTIATE_TEST_SUITE_P(Reduce, GpuGenerator, testing::ValuesIn(reduce_cases()), case_name);

// Lines along any axes of a transposed operand, with sizes of 0 and 1 among them.
TEST(GpuReduce, RandomLayouts) {
  constexpr std::array kSizes = {1, 1, 2, 3, 4, 8, 12, 33, 1, 2, 5, 0};
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    Sizes sizes;
    for (const char* letter : {"A", "B", "C", "D"})
      sizes[letter] = kSizes.at(random() % kSizes.size());
    std::array order = {0, 1, 2, 3};
    std::ranges::shuffle(order, random);
    Axes axes;
    while (axes.empty())
      for (int axis = 0; axis < 4; ++axis)
        if (random() % 2 == 0) axes.push_back(axis);
    const std::array bodies = {
        fmt::format("y = reduce t add [{}]", fmt::join(axes, ",")),
        fmt::format("m = reduce t max [{}]; y = subtract t m", fmt::join(axes, ",")),
        fmt::format("y = scan t add {}", axes.back()),
        fmt::format("y = arg_reduce t min {} true", axes.front())};
    if (round % 4 == 3) sizes[std::string(1, 'A' + order.at(axes.front()))] += 1;
    const std::string text =
        instantiate(fmt::format("x = input i32[A,B,C,D]; t = transpose x [{}]; {}; return y",
                                fmt::join(order, ","), bodies.at(round % 4)),
                    sizes, random() % 2 == 0 ? Shapes::Static : Shapes::Dynamic);
    const std::vector<RuntimeValue> inputs = random_inputs(*parse_graph(text), sizes);
    EXPECT_TRUE(all_close(compile_for(test_gpus().at(random() % 2), text).run(inputs),
                          evaluate_text(text, inputs)))
        << text << testing::PrintToString(sizes);
  }
}

std::vector<double> run_on(const std::string& text, const Extents& extents,
                           const std::vector<double>& values) {
  const std::vector<RuntimeValue> inputs = {Tensor::of_floats(DType::F32, extents, values)};
  return compile_for(test_gpus().back(), text).run(inputs)[0].tensor().to_floats();
}

TEST(GpuReduce, StaticNormsAndSoftmaxesAreOneLaunch) {
  for (const Target& gpu : test_gpus())
    for (const char* sizes : {"M=128 N=768", "M=1 N=50257", "M=4096 N=1000000"})
      for (const std::string& body : {kSoftmax, kNorm}) {
        const std::string text = "x = input f32[M,N]; g = input f32[N];" + body;
        EXPECT_EQ(compile_for(gpu, instantiate(text, parse_sizes(sizes), Shapes::Static)).steps(),
                  std::vector<std::string>{"reduce rows"});
      }
}

// Equal terms are the worst case: their roundings all fall the same way.
TEST(GpuReduce, LongSumsStayAccurate) {
  constexpr float kTerm = 0.1F;
  constexpr int64_t kTerms = 100'000;
  for (const auto& [extents, axis] : {std::pair<Extents, int>{{1, kTerms}, 1}, {{kTerms, 4}, 0}}) {
    const std::string text =
        fmt::format("x = input f32[m,n]; y = reduce x add [{}]; return y", axis);
    for (const double total :
         run_on(text, extents, std::vector<double>(element_count(extents), kTerm)))
      EXPECT_NEAR(total / (double{kTerm} * kTerms), 1, 2e-6);
  }
}

// Or a norm would magnify what is left of a constant row.
TEST(GpuReduce, TheMeanOfAConstantIsThatConstant) {
  const std::vector<double> constants = {0.1F, -12345.678F, 3e38F, 1e-42F,
                                         std::numeric_limits<double>::infinity()};
  for (const int64_t length : {768, 4099}) {
    std::vector<double> values;
    for (const double constant : constants) values.insert(values.end(), length, constant);
    const std::string text = fmt::format(
        "x = input f32[5,{0}]; n = constant f64[] {0}; w = cast x f64; s = reduce w add [1];"
        "a = divide s n; y = cast a f32; return y",
        length);
    EXPECT_EQ(run_on(text, {5, length}, values), constants);
  }
}

TEST(GpuReduce, NonFiniteValuesPassThrough) {
  const std::string text = R"(
    x = input f32[5,5]; rows = reduce x max [1]; columns = reduce x min [0]; sums = reduce x add [1]
    first = arg_reduce x max 1 false; last = arg_reduce x min 1 true; down = arg_reduce x max 0 true
    running = scan x max 1; totals = scan x add 1
    return rows, columns, sums, first, last, down, running, totals)";
  const std::vector<RuntimeValue> inputs =
      literals({"f32[5,5] [1,nan,3,nan,2, -inf,-inf,-inf,-inf,-inf, inf,0,-inf,inf,1, 5,4,3,2,nan,"
                "-0,0,-0,0,-0]"});
  EXPECT_TRUE(
      all_close(compile_for(test_gpus().front(), text).run(inputs), evaluate_text(text, inputs)));
}

}  // namespace
}  // namespace onnxc
