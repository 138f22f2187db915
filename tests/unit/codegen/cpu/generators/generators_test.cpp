// Every generator against the evaluator: each target's schedule on this CPU, and NEON for real.
#include <algorithm>

#include "harness/compiled_graph.h"
#include "harness/generator_cases.h"
#include "ir/text.h"
#include "unit/codegen/cpu/generators/neon_machine.h"

namespace onnxc::codegen::cpu {
namespace {

// Around the sizes of vectors, tiles, blocks of depth and tasks.
constexpr std::array kOddSizes = {0,  1,  2,  3,  4,  5,  6,  7,  8,   9,   13,  15,  16,
                                  17, 31, 32, 33, 47, 49, 63, 65, 129, 511, 513, 1025};

void expect_like_evaluator(CompiledGraph& compiled, const std::string& text, const Sizes& sizes) {
  SCOPED_TRACE(testing::PrintToString(sizes));
  const std::vector<RuntimeValue> inputs = random_inputs(*parse_graph(text), sizes);
  const std::vector<RuntimeValue> results = compiled.run(inputs);
  EXPECT_TRUE(all_close(results, evaluate_text(text, inputs)));
  for (const int threads : {2, 3}) {
    const std::vector<RuntimeValue> shared = compiled.run(inputs, threads);
    for (size_t i = 0; i < results.size(); ++i)
      EXPECT_TRUE(shared[i].tensor() == results[i].tensor()) << threads << " threads differ from 1";
  }
}

bool runs(const CompiledGraph& compiled, const std::string& kernel) {
  const std::vector<std::string> steps = compiled.steps();
  return std::count(steps.begin(), steps.end(), kernel) != 0;
}

class Generator : public testing::TestWithParam<GeneratorCase> {
 protected:
  static double weight_growth() { return GetParam().kernel == "winograd" ? kAmpleWeightGrowth : 1; }
};

TEST_P(Generator, StaticShapes) {
  const GeneratorCase& test = GetParam();
  for (const char* target : kTargetNames) {
    SCOPED_TRACE(target);
    for (const std::string& sizes : test.sizes) {
      const std::string text = instantiate(test.text, parse_sizes(sizes), Shapes::Static);
      CompiledGraph compiled(text, target, weight_growth());
      EXPECT_FALSE(runs(compiled, "evaluate"));
      EXPECT_TRUE(sizes != test.sizes.front() || runs(compiled, test.kernel));
      expect_like_evaluator(compiled, text, parse_sizes(sizes));
    }
  }
}

TEST_P(Generator, DynamicShapes) {
  const GeneratorCase& test = GetParam();
  const Sizes usual = parse_sizes(test.sizes.front());
  const std::string text = instantiate(test.text, usual, Shapes::Dynamic);
  std::vector<Sizes> runs_to_make;
  for (const std::string& sizes : test.sizes) {
    if (instantiate(test.text, parse_sizes(sizes), Shapes::Dynamic) == text)
      runs_to_make.push_back(parse_sizes(sizes));
  }
  for (const char letter : test.swept) {
    for (const int size : kOddSizes)  // No index is valid along an empty axis.
      runs_to_make.emplace_back(usual).at({letter}) = std::max(size, letter == 'I' ? 1 : 0);
  }
  for (const char* target : kTargetNames) {
    SCOPED_TRACE(target);
    CompiledGraph compiled(text, target, weight_growth());
    EXPECT_FALSE(runs(compiled, "evaluate"));
    EXPECT_TRUE(runs(compiled, test.kernel));
    for (const Sizes& sizes : runs_to_make) expect_like_evaluator(compiled, text, sizes);
  }
}

TEST_P(Generator, NeonCode) {
  const Sizes sizes = parse_sizes(GetParam().sizes.front());
  for (const Shapes shapes : {Shapes::Static, Shapes::Dynamic}) {
    const std::string text = instantiate(GetParam().text, sizes, shapes);
    const runtime::Executable executable =
        api::compile(parse_graph(text),
                     {.target = named_target("neon"), .weight_growth = weight_growth()})
            .executable;
    const std::vector<RuntimeValue> inputs = random_inputs(*parse_graph(text), sizes);
    EXPECT_TRUE(all_close(run_on_neon(executable, inputs), evaluate_text(text, inputs)));
  }
}

// QEMU has no AVX-512. On a CPU that has it, the tests above run this code.
TEST_P(Generator, Avx512CodeLinks) {
  const std::string text =
      instantiate(GetParam().text, parse_sizes(GetParam().sizes.front()), Shapes::Dynamic);
  const runtime::Executable executable =
      api::compile(parse_graph(text),
                   {.target = named_target("avx512"), .weight_growth = weight_growth()})
          .executable;
  EXPECT_EQ(executable.plan.target, "avx512");
  EXPECT_FALSE(executable.code.empty());
}

INSTANTIATE_TEST_SUITE_P(, Generator, testing::ValuesIn(generator_cases()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace onnxc::codegen::cpu
