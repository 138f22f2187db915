#include "opt/memory/plan_text.h"

#include <gtest/gtest.h>

#include "unit/base/support/fixtures.h"

namespace onnxc::opt {
namespace {

// Every kind of step, with no field at its default.
constexpr std::string_view kEveryStep = R"(symbols 2
e0 = multiply s0 4
e1 = floor_divide e0 -3
b0 = heap f32
b1 = arena i64 elements=e1 above=[b2]
b2 = arena bool elements=0
b3 = weights u8 elements=7 weights_offset=64
b4 = weights string elements=2 strings=["","a\x22b"]
r0 = inputs=[b0] steps={
  bind_symbol symbol=s0 buffer=b0 axis=0
  bind_symbol symbol=s1 buffer=b0
  check_guard condition=e1 kind=invalid-value texts=["n is ",""] values=[s0] nodes=[2,3]
  call_kernel kernel=k1:"map 8" buffers=[b0,b1+e0] parameters=[s1] tasks=s0 scratch_bytes=64 index_checks=[-1,2] operations=9 bytes_moved=e0 allocates=[b0] releases=[b0]
  write_dims buffer=b1 elements=[s0,0]
  call_library name="top_k" attributes=[{name="largest" integers=[1]},{texts=["x"]}] operands=[b0[s0,4],b3[],b4] results=[none,b0]
  evaluate graph="return" reason="why" scalars=[s1] operands=[b3] results=[b0]
  branch condition=b0 then_region=r1 else_region=r2 results=[b0]
  loop max_iterations=b0 condition=b3[] carried=[b0] body=r3 stacks=[{dtype=u8 empty_shape=[0,s0]},{}] results=[b0,none,none]
  offload values=[{kind="input" dtype=f16 shape=[s0] operands=[0] parameters=[1] nodes=[4] in_memory=true address=b1+8 strides=[1]}] operations=e0
} results=[b0[e0]] arena=[b2,b1] arena_step=3
r1 = steps={
  call_kernel kernel=k0:"copy"
} results=[b0]
r2 =
r3 = inputs=[none,b0]
)";

TEST(PlanText, PrintsWhatItParsed) { EXPECT_EQ(print_plan(parse_plan(kEveryStep)), kEveryStep); }

TEST(PlanText, FillsInTheFieldsThatItNames) {
  const plan::Plan plan = parse_plan(kEveryStep);
  const auto& call = std::get<plan::CallKernel>(plan.regions[0].steps[3].action);
  const plan::Expression& offset = plan.expressions[call.buffers[1].byte_offset];
  EXPECT_EQ(plan.kernels[call.kernel].name, "map 8");
  EXPECT_EQ(call.buffers[1].buffer, 1);
  EXPECT_EQ(offset.op, plan::Expression::Op::Multiply);
  EXPECT_EQ(plan.expressions[offset.left].op, plan::Expression::Op::Symbol);
  EXPECT_EQ(plan.expressions[offset.right].value, 4);
  EXPECT_EQ(plan.buffers[4].strings[1], "a\"b");
  EXPECT_EQ(plan.buffers[0].elements, plan::kNone);
}

TEST(PlanText, NamesWhatIsWrong) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"b1 = heap f32", "the next expression, buffer or region"},
      {"b0 = stack f32", "a word such as"},
      {"b0 = heap f32 size=4", "no field 'size'"},
      {"b0 = arena f32 elements=e0", "e0 is not defined"},
      {"b0 = arena f32 elements=s0", "s0 is not defined"},
      {"e0 = constant 1 2", "stand where they are used"},
      {"r0 = inputs=[b0]", "b0 is not defined"},
      {"r0 = inputs=[r0]", "a name such as b0"},
      {"r0 = steps={ jump }", "'jump' is no kind of step"},
      {"r0 = steps={ call_kernel kernel=k99 }", "so many kernels"},
      {"r0 = steps={ check_guard kind=odd }", "unknown kind"},
      {"r0 = steps={ check_guard", "expected"},
  };
  for (const auto& [text, cause] : cases)
    EXPECT_TRUE(refuses([&] { parse_plan(text); }, Kind::BadIrText, {std::string(cause)})) << text;
}

}  // namespace
}  // namespace onnxc::opt
