// Scatters on a GPU give the result of updates in order, however many of them meet.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "ir/text.h"
#include "unit/base/support/fixtures.h"
#include "unit/codegen/gpu/gpu_generator.h"

namespace onnxc {
namespace {

std::string of_rows(const char* type, const char* combiner) {
  return fmt::format(
      "d = input {0}[I,N]; u = input {0}[M,N]; i = input i64[M,1]; y = scatter d u i [-1,1] {1};"
      "return y",
      type, combiner);
}

std::string of_elements(const char* type, const char* combiner) {
  return fmt::format(
      "d = input {0}[M,I]; u = input {0}[M,N]; i = input i32[M,N]; y = scatter d u i [0,-1] {1};"
      "return y",
      type, combiner);
}

std::string of_pairs(const char* combiner) {
  return fmt::format(
      "d = input f32[I,B,I]; u = input f32[M,B]; i = input i64[M,1]; j = input i32[M,1];"
      "y = scatter d u i j [-1,1,-1] {}; return y",
      combiner);
}

std::vector<GeneratorCase> scatter_cases() {
  return {
      {"few_rows", "scatter", of_rows("f16", "replace"), {"I=3 M=5 N=72", "I=3 M=0 N=8"}},
      {"few_sums", "scatter", of_elements("f32", "add"), {"I=3 M=5 N=20"}},
      {"long_walks_on_a_busy_card", "", of_elements("i8", "add"), {"I=3 M=2048 N=33"}},
      {"last_rows",
       "scatter winners",
       of_rows("f32", "replace"),
       {"I=20 M=100 N=12", "I=3 M=40 N=0"},
       "M"},
      {"last_elements", "scatter winners", of_elements("bool", "replace"), {"I=1 M=3 N=70"}},
      {"last_of_two_indices", "scatter winners", of_pairs("replace"), {"I=5 B=3 M=90"}},
      {"integer_sums", "scatter atomically", of_rows("u32", "add"), {"I=5 M=50 N=3"}},
      {"integer_maxima", "scatter atomically", of_elements("i64", "max"), {"I=9 M=3 N=50"}},
      {"integer_minima", "scatter atomically", of_elements("i32", "min"), {"I=9 M=3 N=50"}},
      {"sums_of_rows",
       "scatter runs",
       of_rows("f32", "add"),
       {"I=20 M=100 N=8", "I=99 M=513 N=1", "I=900 M=4100 N=1"},
       "M"},
      {"sums_of_two_indices", "scatter runs", of_pairs("add"), {"I=5 B=3 M=90"}},
      {"narrow_products", "scatter runs", of_elements("i8", "multiply"), {"I=30 M=3 N=50"}},
      {"unsigned_minima", "scatter runs", of_elements("u64", "min"), {"I=30 M=3 N=50"}},
      {"narrow_maxima", "scatter runs", of_rows("bf16", "max"), {"I=9 M=40 N=8"}},
  };
}

INSTANTIATE_TEST_SUITE_P(Scatter, GpuGenerator, testing::ValuesIn(scatter_cases()), case_name);

TEST(GpuScatter, FloatsAddUpInTheOrderOfTheUpdates) {
  const Sizes sizes = parse_sizes("I=3 M=600 N=1");
  const std::string text = instantiate(of_rows("f32", "add"), sizes, Shapes::Static);
  const std::vector<RuntimeValue> inputs = random_inputs(*parse_graph(text), sizes);
  std::vector<double> sums = inputs[0].tensor().to_floats();
  const std::vector<double> updates = inputs[1].tensor().to_floats();
  const std::vector<int64_t> indices = inputs[2].tensor().to_integers();
  for (size_t i = 0; i < updates.size(); ++i) {
    double& sum = sums[(indices[i] + 3) % 3];
    sum = static_cast<float>(sum) + static_cast<float>(updates[i]);
  }
  EXPECT_EQ(compile_for(test_gpus().front(), text).run(inputs)[0].tensor().to_floats(), sums);
}

TEST(GpuScatter, UpdatesACacheInOneLaunch) {
  const std::string text =
      "c = input f32[1,8,4096,64]; d = negate c; u = input f32[1,8,4,64]; i = input i64[1,1,4,1];"
      "y = scatter d u i [0,1,-1,3] replace; return y";
  EXPECT_EQ(compile_for(test_gpus().front(), text).steps(),
            (std::vector<std::string>{"map", "scatter"}));
}

// The rows from `start` on, or else each row at its own multiple of it.
std::string of_counted_rows(const char* step, const char* combiner) {
  return fmt::format(
      "d = input f32[I,8]; u = input f32[M,8]; start = input i64[1,1]; n = iota [M];"
      "r = reshape n [M,1]; i = {} start r; y = scatter d u i [-1,1] {}; return y",
      step, combiner);
}

TEST(GpuScatter, ConsecutiveIndicesNeedNoBidsThoughNegativeOnesMeetOthers) {
  for (const char* combiner : {"replace", "add"}) {
    const std::string text =
        instantiate(of_counted_rows("add", combiner), parse_sizes("I=40 M=70"), Shapes::Dynamic);
    CompiledGraph compiled = compile_for(test_gpus().front(), text);
    EXPECT_EQ(compiled.steps(), (std::vector<std::string>{"bundle", "scatter"}));
    const auto from = [&](int64_t start, const char* sizes) {
      std::vector<RuntimeValue> inputs = random_inputs(*parse_graph(text), parse_sizes(sizes));
      inputs[2] = Tensor::of_integers(DType::I64, {1, 1}, std::vector{start});
      return inputs;
    };
    for (const auto& inputs : {from(3, "I=90 M=70"), from(-35, "I=40 M=70"), from(9, "I=4 M=0")})
      EXPECT_TRUE(all_close(compiled.run(inputs), evaluate_text(text, inputs)));
    EXPECT_TRUE(refuses([&] { compiled.run(from(-41, "I=40 M=70")); }, Kind::IndexOutOfRange,
                        {"index -41 "}));
  }
}

TEST(GpuScatter, OtherIndicesFromAnIotaMayMeet) {
  const std::string text = instantiate(of_counted_rows("multiply", "replace"),
                                       parse_sizes("I=40 M=70"), Shapes::Dynamic);
  EXPECT_EQ(std::ranges::count(compile_for(test_gpus().front(), text).steps(), "bid for places"),
            1);
}

TEST(GpuScatter, ReportsBadIndicesAndGoesOn) {
  for (const std::string& text :
       {of_rows("f32", "replace"), of_rows("f32", "add"), of_rows("i32", "add")}) {
    CompiledGraph compiled = compile_for(test_gpus().front(), text);
    for (const char* sizes : {"I=5 M=3 N=2", "I=5 M=70 N=2"}) {
      const std::vector<RuntimeValue> good = random_inputs(*parse_graph(text), parse_sizes(sizes));
      for (const int64_t bad : {int64_t{5}, int64_t{-6}, std::numeric_limits<int64_t>::min()}) {
        std::vector<int64_t> indices = good[2].tensor().to_integers();
        indices[1] = bad;
        const std::vector<RuntimeValue> inputs = {
            good[0], good[1], Tensor::of_integers(DType::I64, good[2].tensor().extents(), indices)};
        EXPECT_TRUE(refuses([&] { compiled.run(inputs); }, Kind::IndexOutOfRange,
                            {fmt::format("index {} ", bad)}))
            << text << sizes;
      }
      EXPECT_TRUE(all_close(compiled.run(good), evaluate_text(text, good)));
    }
  }
}

}  // namespace
}  // namespace onnxc
