#include "opt/memory/place_transfers.h"

#include <gtest/gtest.h>

#include "opt/memory/plan_memory.h"
#include "opt/memory/plan_text.h"

namespace onnxc::opt {
namespace {

void expect_placed(std::string_view before, std::string_view after,
                   const std::vector<plan::BufferId>& overwritten = {}) {
  plan::Plan plan = parse_plan(before);
  place_transfers(plan, overwritten);
  EXPECT_EQ(print_plan(plan), print_plan(parse_plan(after)));
  plan_memory(plan, Extents(plan.symbol_count, 1));
  verify_memory(plan);
}

TEST(PlaceTransfers, EachValueCrossesOnceAndInputsGoFirst) {
  expect_placed(R"(symbols 1
    b0 = heap f32; b1 = heap f32; b2 = arena f32 elements=s0; b3 = heap f32
    b4 = arena f32 elements=s0
    r0 = inputs=[b0,b1] steps={
      bind_symbol symbol=s0 buffer=b0 axis=0
      call_kernel kernel=k0 buffers=[b0,b2]
      call_library name="unique" operands=[b2,b2] results=[b3]
      call_kernel buffers=[b0,b1,b3,b4]
    } results=[b4,b2])",
                R"(symbols 1
    b0 = heap f32; b1 = heap f32; b2 = arena f32 elements=s0 on_device=true; b3 = heap f32
    b4 = arena f32 elements=s0 on_device=true; b5 = heap f32 on_device=true; b6 = heap f32
    b7 = heap f32 on_device=true; b8 = heap f32 on_device=true
    r0 = inputs=[b0,b1] steps={
      bind_symbol symbol=s0 buffer=b0 axis=0
      transfer from=b0 to=b5 reason="an input, for a kernel"
      transfer from=b1 to=b7 reason="an input, for a kernel"
      call_kernel kernel=k0 buffers=[b5,b2]
      transfer from=b2 to=b6 reason="a kernel's result, for library kernel unique"
      call_library name="unique" operands=[b6,b6] results=[b3]
      transfer from=b3 to=b8 reason="a library kernel's result, for a kernel"
      call_kernel buffers=[b5,b7,b8,b4]
    } results=[b4,b6])");
}

TEST(PlaceTransfers, WeightsAndSizesAreWhereTheirUsersAre) {
  expect_placed(R"(
    b0 = weights f32 elements=4; b1 = weights f32 elements=4; b2 = weights f32 elements=4
    b3 = arena i64 elements=2; b4 = arena f32 elements=4
    r0 = steps={
      write_dims buffer=b3 elements=[1,2]
      evaluate operands=[b1,b2,b3]
      call_kernel kernel=k0 buffers=[b0,b2,b3,b4]
    } results=[b4])",
                R"(
    b0 = weights f32 elements=4 on_device=true; b1 = weights f32 elements=4
    b2 = weights f32 elements=4; b3 = heap i64 elements=2; b4 = arena f32 elements=4 on_device=true
    b5 = weights f32 elements=4 on_device=true; b6 = heap i64 on_device=true
    r0 = steps={
      write_dims buffer=b3 elements=[1,2]
      evaluate operands=[b1,b2,b3]
      transfer from=b3 to=b6 reason="a tensor of sizes, for a kernel"
      call_kernel kernel=k0 buffers=[b0,b5,b6,b4]
    } results=[b4])");
}

TEST(PlaceTransfers, ALoopKeepsWhatItCarriesOnTheDevice) {
  expect_placed(R"(
    b0 = heap f32; b1 = weights i64 elements=1; b2 = weights bool elements=1
    b3 = weights f32 elements=4; b4 = heap i64; b5 = heap f32; b6 = arena f32 elements=4
    b7 = heap f32
    r0 = inputs=[b0] steps={
      loop max_iterations=b1 condition=b2 carried=[b3] body=r1 results=[b7]
    } results=[b7]
    r1 = inputs=[b4,b5] steps={
      call_kernel kernel=k0 buffers=[b0,b5,b6]
    } results=[b2,b6])",
                R"(
    b0 = heap f32; b1 = weights i64 elements=1; b2 = weights bool elements=1
    b3 = weights f32 elements=4; b4 = heap i64; b5 = heap f32 on_device=true
    b6 = arena f32 elements=4 on_device=true; b7 = heap f32 on_device=true
    b8 = weights f32 elements=4 on_device=true; b9 = heap f32 on_device=true
    r0 = inputs=[b0] steps={
      transfer from=b0 to=b9 reason="an input, for a kernel"
      loop max_iterations=b1 condition=b2 carried=[b8] body=r1 results=[b7]
    } results=[b7]
    r1 = inputs=[b4,b5] steps={
      call_kernel kernel=k0 buffers=[b9,b5,b6]
    } results=[b2,b6])");
}

TEST(PlaceTransfers, OnlyTheBranchThatNeedsAValueCopiesIt) {
  expect_placed(R"(
    b0 = heap bool; b1 = heap f32; b2 = arena f32 elements=4; b3 = heap f32
    r0 = inputs=[b0,b1] steps={
      branch condition=b0 then_region=r1 else_region=r2 results=[b3]
    } results=[b3]
    r1 = steps={
      call_kernel kernel=k0 buffers=[b1,b2]
    } results=[b2]
    r2 = results=[b1])",
                R"(
    b0 = heap bool; b1 = heap f32; b2 = arena f32 elements=4 on_device=true; b3 = heap f32
    b4 = heap bool; b5 = heap f32 on_device=true
    r0 = inputs=[b0,b1] steps={
      transfer from=b0 to=b4 reason="an input, for a branch's condition"
      branch condition=b4 then_region=r1 else_region=r2 results=[b3]
    } results=[b3]
    r1 = steps={
      transfer from=b1 to=b5 reason="an input, for a kernel"
      call_kernel kernel=k0 buffers=[b5,b2]
    } results=[b2]
    r2 = results=[b1])");
}

TEST(PlaceTransfers, AnOverwrittenInputLivesOnInItsCopy) {
  expect_placed(R"(b0 = heap f32
    r0 = inputs=[b0] steps={
      call_kernel kernel=k0 buffers=[b0]
      evaluate operands=[b0]
    } results=[b0])",
                R"(b0 = heap f32; b1 = heap f32 on_device=true; b2 = heap f32
    r0 = inputs=[b0] steps={
      transfer from=b0 to=b1 reason="an input, for a kernel"
      call_kernel kernel=k0 buffers=[b1]
      transfer from=b1 to=b2 reason="a kernel's result, for the evaluator"
      evaluate operands=[b2]
    } results=[b2])",
                {0});
}

}  // namespace
}  // namespace onnxc::opt
