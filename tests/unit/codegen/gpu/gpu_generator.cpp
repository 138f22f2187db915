#include "unit/codegen/gpu/gpu_generator.h"

#include <algorithm>

#include "ir/text.h"

namespace onnxc {
namespace {

// Around the sizes of warps, fragments, tiles and blocks.
constexpr std::array kOddSizes = {0, 1, 2, 7, 16, 17, 33, 64, 129, 257};

void expect_like_evaluator(CompiledGraph& compiled, const std::string& text, const Sizes& sizes) {
  SCOPED_TRACE(testing::PrintToString(sizes));
  const std::vector<RuntimeValue> inputs = random_inputs(*parse_graph(text), sizes);
  EXPECT_TRUE(all_close(compiled.run(inputs), evaluate_text(text, inputs)));
}

void expect_kernel(const CompiledGraph& compiled, const std::string& kernel) {
  const std::vector<std::string> steps = compiled.steps();
  EXPECT_EQ(std::ranges::count(steps, "evaluate"), 0);
  EXPECT_TRUE(kernel.empty() || std::ranges::count(steps, kernel) != 0)
      << kernel << " is not in " << testing::PrintToString(steps);
}

}  // namespace

std::vector<Target> test_gpus() {
  Target small = named_target("sm_86").value();
  small.gpu->multiprocessors = 2;
  small.gpu->shared_bytes_per_block = 48 << 10;
  return {named_target("sm_90").value(), small};
}

CompiledGraph compile_for(const Target& gpu, const std::string& text) {
  return {parse_graph(text), api::CompileOptions{.target = gpu, .verify = true}};
}

std::string case_name(const testing::TestParamInfo<GeneratorCase>& info) { return info.param.name; }

TEST_P(GpuGenerator, StaticShapes) {
  const GeneratorCase& test = GetParam();
  for (const Target& gpu : test_gpus()) {
    SCOPED_TRACE(gpu.name);
    for (const std::string& sizes : test.sizes) {
      const std::string text = instantiate(test.text, parse_sizes(sizes), Shapes::Static);
      CompiledGraph compiled = compile_for(gpu, text);
      expect_kernel(compiled, sizes == test.sizes.front() ? test.kernel : "");
      expect_like_evaluator(compiled, text, parse_sizes(sizes));
    }
  }
}

TEST_P(GpuGenerator, DynamicShapes) {
  const GeneratorCase& test = GetParam();
  const Sizes usual = parse_sizes(test.sizes.front());
  const std::string text = instantiate(test.text, usual, Shapes::Dynamic);
  std::vector<Sizes> runs;
  for (const std::string& sizes : test.sizes)
    if (instantiate(test.text, parse_sizes(sizes), Shapes::Dynamic) == text)
      runs.push_back(parse_sizes(sizes));
  for (const char letter : test.swept)
    for (const int size : kOddSizes)  // No index is valid along an empty axis.
      runs.emplace_back(usual).at({letter}) = std::max(size, letter == 'I' ? 1 : 0);
  for (const Target& gpu : test_gpus()) {
    SCOPED_TRACE(gpu.name);
    CompiledGraph compiled = compile_for(gpu, text);
    expect_kernel(compiled, test.kernel);
    for (const Sizes& sizes : runs) expect_like_evaluator(compiled, text, sizes);
  }
}

}  // namespace onnxc
