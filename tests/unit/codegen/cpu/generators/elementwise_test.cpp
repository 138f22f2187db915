// Every element-wise operation on every type that has generated code, with its special values.
#include <algorithm>

#include "harness/elementwise_cases.h"
#include "unit/codegen/cpu/generators/neon_machine.h"

namespace onnxc::codegen::cpu {
namespace {

class Elementwise : public testing::TestWithParam<DType> {};

TEST_P(Elementwise, SpecialValues) {
  const std::vector<RuntimeValue> inputs = special_inputs(GetParam());
  for (const char* target : kTargetNames) {
    SCOPED_TRACE(target);
    CompiledGraph compiled(all_operations(GetParam(), true), target);
    const std::vector<std::string> steps = compiled.steps();
    EXPECT_EQ(std::count(steps.begin(), steps.end(), "evaluate"), 0);
    expect_like_evaluator(*all_operations(GetParam(), true), inputs, compiled.run(inputs));
  }
}

TEST_P(Elementwise, SpecialValuesInNeonCode) {
  const std::vector<RuntimeValue> inputs = special_inputs(GetParam());
  const runtime::Executable executable =
      api::compile(all_operations(GetParam(), false), {.target = named_target("neon")}).executable;
  expect_like_evaluator(*all_operations(GetParam(), false), inputs,
                        run_on_neon(executable, inputs));
}

TEST_P(Elementwise, Avx512CodeLinks) {
  EXPECT_FALSE(api::compile(all_operations(GetParam(), true), {.target = named_target("avx512")})
                   .executable.code.empty());
}

INSTANTIATE_TEST_SUITE_P(, Elementwise, testing::ValuesIn(kGeneratedTypes),
                         [](const auto& test) { return std::string(name_of(test.param)); });

}  // namespace
}  // namespace onnxc::codegen::cpu
