// Independent maps, copies and scatters share a launch, and others keep their order.
#include <fmt/core.h>

#include "ir/text.h"
#include "unit/base/support/fixtures.h"
#include "unit/codegen/gpu/gpu_generator.h"

namespace onnxc {
namespace {

using Steps = std::vector<std::string>;

constexpr const char* kConcatenation =
    "a = input f32[M,N]; b = input f32[M,8]; c = input f32[M,B]; d = negate c;"
    "y = concat a b d a 1; return y";

// The second scatter overwrites what the first has left.
constexpr const char* kTwoCaches =
    "k = input f32[I,N]; v = input f32[I,N]; u = input f32[4,N]; i = input i64[4,1];"
    "j = input i64[4,1]; a = negate k; p = scatter a u i [-1,1] replace;"
    "q = scatter p u j [-1,1] add; r = scatter v u j [-1,1] replace; return q, r";

std::vector<GeneratorCase> bundle_cases() {
  return {
      {"concatenation", "bundle", kConcatenation, {"M=70 N=5 B=12", "M=3 N=0 B=1"}, "MN"},
      {"two_caches", "bundle", kTwoCaches, {"I=9 N=72"}, "N"},
      {"chains_of_two_lengths",
       "bundle",
       "x = input f32[M,N]; h = input f16[1,N]; a = cast h f32; b = multiply x a; c = abs x;"
       "d = add b c; return b, c, d",
       {"M=3 N=1030"}},
  };
}

INSTANTIATE_TEST_SUITE_P(Bundle, GpuGenerator, testing::ValuesIn(bundle_cases()), case_name);

Steps steps_of(const std::string& text, const char* sizes = "") {
  return compile_for(test_gpus().front(), instantiate(text, parse_sizes(sizes), Shapes::Static))
      .steps();
}

TEST(GpuBundle, AConcatenationIsOneLaunch) {
  EXPECT_EQ(steps_of(kConcatenation, "M=70 N=5 B=12"), Steps{"bundle"});
}

TEST(GpuBundle, WorkWaitsForWhatItReadsOrOverwrites) {
  EXPECT_EQ(steps_of(kTwoCaches, "I=9 N=72"), (Steps{"bundle", "bundle", "scatter"}));
}

TEST(GpuBundle, LargeMapsRunAlone) {
  const std::string text = "x = input f32[N]; a = exp x; b = abs x; return a, b";
  EXPECT_EQ(steps_of(text, "N=1000"), Steps{"bundle"});
  EXPECT_EQ(steps_of(text, "N=2000000"), (Steps{"map", "map"}));
}

TEST(GpuBundle, ManyPartsTakeSeveralLaunches) {
  std::string text = "x = input f32[2,3]; y = concat";
  for (int i = 0; i < 40; ++i) text += " x";
  text += " 1; return y";
  CompiledGraph compiled = compile_for(test_gpus().front(), text);
  EXPECT_EQ(compiled.steps(), Steps(4, "bundle"));
  const std::vector<RuntimeValue> inputs = random_inputs(*parse_graph(text), {});
  EXPECT_TRUE(all_close(compiled.run(inputs), evaluate_text(text, inputs)));
}

TEST(GpuBundle, ABadIndexIsBlamedOnItsOwnNode) {
  CompiledGraph compiled = compile_for(test_gpus().front(),
                                       R"(node 0 "first" "Gather" 13; node 1 "second" "Gather" 13;
                     x = input f32[5]; i = input i64[1]; j = input i64[1];
                     a = gather x i [-1] [1] @0; b = gather x j [-1] [1] @1; return a, b)");
  ASSERT_EQ(compiled.steps(), Steps{"bundle"});
  const auto index = [](int64_t i) { return Tensor::of_integers(DType::I64, {1}, std::vector{i}); };
  const Tensor x = Tensor::of_integers(DType::F32, {5}, std::vector<int64_t>{1, 2, 3, 4, 5});
  const auto run = [&](int64_t i, int64_t j) {
    compiled.run(std::vector<RuntimeValue>{x, index(i), index(j)});
  };
  EXPECT_TRUE(refuses([&] { run(7, 0); }, Kind::IndexOutOfRange, {"index 7 ", "first"}));
  EXPECT_TRUE(refuses([&] { run(0, 8); }, Kind::IndexOutOfRange, {"index 8 ", "second"}));
}

}  // namespace
}  // namespace onnxc
