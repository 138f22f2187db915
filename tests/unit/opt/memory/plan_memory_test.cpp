#include "opt/memory/plan_memory.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <random>

#include "opt/memory/plan_text.h"
#include "runtime/exec/arena.h"

namespace onnxc::opt {
namespace {

void expect_planned(std::string_view before, std::string_view after, const Extents& hints = {}) {
  plan::Plan plan = parse_plan(before);
  plan_memory(plan, hints);
  verify_memory(plan);
  EXPECT_EQ(print_plan(plan), print_plan(parse_plan(after)));
}

TEST(PlanMemory, ATensorTakesThePlaceOfOneThatIsDead) {
  expect_planned(R"(
    b0 = heap f32; b1 = arena f32 elements=64; b2 = arena f32 elements=64
    b3 = arena f32 elements=64; b4 = arena f32 elements=64
    r0 = inputs=[b0] steps={
      call_kernel kernel=k0 buffers=[b0,b1]
      call_kernel buffers=[b1,b2]
      call_kernel buffers=[b2,b3]
      call_kernel buffers=[b3,b4]
    } results=[b4])",
                 R"(
    b0 = heap f32; b1 = arena f32 elements=64; b2 = arena f32 elements=64 above=[b1,b3]
    b3 = arena f32 elements=64; b4 = heap f32 elements=64
    r0 = inputs=[b0] steps={
      call_kernel kernel=k0 buffers=[b0,b1] releases=[b0]
      call_kernel buffers=[b1,b2]
      call_kernel buffers=[b2,b3]
      call_kernel buffers=[b3,b4] allocates=[b4]
    } results=[b4] arena=[b1,b3,b2])");
}

TEST(PlanMemory, ASkipConnectionSharesWithNothingThatItSpans) {
  expect_planned(R"(
    b0 = arena f32 elements=64; b1 = arena f32 elements=64; b2 = arena f32 elements=64
    r0 = steps={
      call_kernel kernel=k0 buffers=[b0]
      call_kernel buffers=[b0,b1]
      call_kernel buffers=[b1,b2]
      call_kernel buffers=[b2,b0]
    })",
                 R"(
    b0 = arena f32 elements=64; b1 = arena f32 elements=64 above=[b0]
    b2 = arena f32 elements=64 above=[b1]
    r0 = steps={
      call_kernel kernel=k0 buffers=[b0]
      call_kernel buffers=[b0,b1]
      call_kernel buffers=[b1,b2]
      call_kernel buffers=[b2,b0]
    } arena=[b0,b1,b2])");
}

// b2 is last read before b3 is first written, but the next iteration reads it again.
TEST(PlanMemory, WhatALoopReadsLivesThroughAllItsIterations) {
  expect_planned(R"(
    b0 = heap i64; b1 = heap bool; b2 = arena f32 elements=8; b3 = arena f32 elements=8
    b4 = arena f32 elements=8; b5 = arena f32 elements=8
    r0 = inputs=[b0,b1] steps={
      call_kernel kernel=k0 buffers=[b2]
      call_kernel buffers=[b5]
      loop max_iterations=b0 condition=b1 body=r1
    }
    r1 = inputs=[none] steps={
      call_kernel buffers=[b2,b4]
      call_kernel buffers=[b4,b3]
    } results=[b1])",
                 R"(
    b0 = heap i64; b1 = heap bool; b2 = arena f32 elements=8; b3 = arena f32 elements=8 above=[b4]
    b4 = arena f32 elements=8; b5 = arena f32 elements=8 above=[b2]
    r0 = inputs=[b0,b1] steps={
      call_kernel kernel=k0 buffers=[b2]
      call_kernel buffers=[b5]
      loop max_iterations=b0 condition=b1 body=r1 releases=[b0,b1]
    } arena=[b2,b5]
    r1 = inputs=[none] steps={
      call_kernel buffers=[b2,b4]
      call_kernel buffers=[b4,b3]
    } results=[b1] arena=[b4,b3])");
}

TEST(PlanMemory, WhatBothBranchesWriteBelongsToTheRegionAroundThem) {
  expect_planned(R"(
    b0 = heap bool; b1 = arena f32 elements=8; b2 = arena f32 elements=8
    r0 = inputs=[b0] steps={ branch condition=b0 then_region=r1 else_region=r2 }
    r1 = steps={ call_kernel kernel=k0 buffers=[b1,b2] }
    r2 = steps={ call_kernel buffers=[b1] })",
                 R"(
    b0 = heap bool; b1 = arena f32 elements=8; b2 = arena f32 elements=8
    r0 = inputs=[b0] steps={ branch condition=b0 then_region=r1 else_region=r2 releases=[b0] } arena=[b1]
    r1 = steps={ call_kernel kernel=k0 buffers=[b1,b2] } arena=[b2]
    r2 = steps={ call_kernel buffers=[b1] })");
}

TEST(PlanMemory, OperandsAndLateSizesGoToTheHeap) {
  expect_planned(R"(
    symbols 2
    b0 = heap f32; b1 = arena f32 elements=s0; b2 = arena f32 elements=s0; b3 = heap i64
    b4 = arena f32 elements=s1
    r0 = inputs=[b0] steps={
      bind_symbol symbol=s0 buffer=b0 axis=0
      check_guard condition=s0
      call_kernel kernel=k0 buffers=[b0,b1,b2]
      call_library name="nonzero" operands=[b2[s0]] results=[b3]
      bind_symbol symbol=s1 buffer=b3 axis=1
      call_kernel buffers=[b1,b3,b4]
    })",
                 R"(
    symbols 2
    b0 = heap f32; b1 = arena f32 elements=s0; b2 = heap f32 elements=s0; b3 = heap i64
    b4 = heap f32 elements=s1
    r0 = inputs=[b0] steps={
      bind_symbol symbol=s0 buffer=b0 axis=0
      check_guard condition=s0
      call_kernel kernel=k0 buffers=[b0,b1,b2] allocates=[b2] releases=[b0]
      call_library name="nonzero" operands=[b2[s0]] results=[b3] releases=[b2]
      bind_symbol symbol=s1 buffer=b3 axis=1
      call_kernel buffers=[b1,b3,b4] allocates=[b4] releases=[b3,b4]
    } arena=[b1] arena_step=2)",
                 {4, 4});
}

TEST(PlanMemory, TheHintsDecideWhatFitsAGap) {
  const auto text = [](std::string_view b2, std::string_view b3, std::string_view end) {
    return fmt::format(R"(
      symbols 1
      b0 = heap f32; b1 = arena f32 elements=64
      b2 = arena f32 elements=64 {}; b3 = arena f32 elements=s0 {}
      r0 = inputs=[b0] steps={{
        bind_symbol symbol=s0 buffer=b0 axis=0
        call_kernel kernel=k0 buffers=[b1,b2]
        call_kernel buffers=[b2,b3]
      }} results=[b0] {})",
                       b2, b3, end);
  };
  expect_planned(text("", "", ""), text("above=[b1,b3]", "", "arena=[b1,b3,b2] arena_step=1"),
                 {64});
  expect_planned(text("", "", ""),
                 text("above=[b1]", "above=[b2]", "arena=[b1,b2,b3] arena_step=1"), {65});
}

// Checked on the offsets that a run gives them, at other sizes than the hinted ones too.
TEST(PlanMemory, RandomTensorsThatLiveTogetherNeverOverlap) {
  constexpr int kBuffers = 24;
  std::mt19937 random(1);
  for (int round = 0; round < 50; ++round) {
    std::string buffers;
    std::string steps;
    std::vector<int> last_use;
    for (int id = 0; id < kBuffers; ++id) {
      const size_t read = random() % (id + 1);
      last_use.push_back(id);
      last_use[read] = id;
      buffers += fmt::format("e{0} = {1} s0 {2}; b{0} = arena f32 elements=e{0};", id,
                             random() % 2 == 0 ? "add" : "multiply", 1 + (random() % 200));
      steps += fmt::format("call_kernel kernel=k0 buffers=[b{},b{}];", read, id);
    }
    plan::Plan plan =
        parse_plan(fmt::format("symbols 1; {0} b{1} = heap i64; r0 = inputs=[b{1}] steps={{ "
                               "bind_symbol buffer=b{1}; {2} }}",
                               buffers, kBuffers, steps));
    plan_memory(plan, {{8}});
    verify_memory(plan);
    const runtime::ExpressionSchedule schedule(plan);
    runtime::ExpressionValues values(schedule);
    std::vector<runtime::Placement> at(kBuffers);
    for (const int64_t size : {1, 8, 1000}) {
      values.bind(0, size);
      runtime::lay_out_arena(plan, plan.regions[0], values, at);
      for (int a = 0; a < kBuffers; ++a) {
        for (int b = a + 1; b <= last_use[a]; ++b)
          ASSERT_TRUE(at[a].offset + at[a].bytes <= at[b].offset ||
                      at[b].offset + at[b].bytes <= at[a].offset)
              << print_plan(plan);
      }
    }
  }
}

TEST(VerifyMemory, NamesTheBufferThatIsNotSafe) {
  struct Case {
    std::string_view b1, b2, first, second, end, problem;
  };
  const Case cases[] = {
      {"above=[b0]", "above=[b1]", "allocates=[b3]", "releases=[b3]", "arena=[b0,b1,b2]", ""},
      {"", "above=[b0,b1]", "allocates=[b3]", "", "arena=[b0,b1,b2]", "b1 may overlap b0"},
      {"above=[b0]", "", "allocates=[b3]", "", "arena=[b0,b1,b2]", "b2 may overlap b0"},
      {"above=[b0]", "", "allocates=[b3]", "", "arena=[b2,b0,b1]", "b0 may overlap b2"},
      {"above=[b0]", "", "allocates=[b3]", "", "arena=[b0,b1]", "b2 is used before it has memory"},
      {"above=[b0]", "above=[b0]", "", "allocates=[b3]", "arena=[b0,b1,b2]", "b3 is used before"},
      {"above=[b0]", "above=[b0]", "allocates=[b3]", "", "arena=[b0,b1,b2] arena_step=1",
       "b0 is used before"},
      {"above=[b0]", "above=[b0]", "allocates=[b3] releases=[b3]", "", "arena=[b0,b1,b2]",
       "b3 is released before its last use"},
      {"above=[b0]", "above=[b0]", "allocates=[b3]", "", "arena=[b0,b1,b2] results=[b4]",
       "b4 is a result that no step writes"},
  };
  for (const auto& [b1, b2, first, second, end, problem] : cases) {
    const plan::Plan plan = parse_plan(fmt::format(R"(
      b0 = arena f32 elements=8; b1 = arena f32 elements=8 {}; b2 = arena f32 elements=8 {}
      b3 = heap f32 elements=8; b4 = heap f32 elements=8
      r0 = steps={{
        call_kernel kernel=k0 buffers=[b0,b1,b3] {}
        call_kernel buffers=[b0,b2,b3] {}
      }} {})",
                                                   b1, b2, first, second, end));
    std::string message;
    try {
      verify_memory(plan);
    } catch (const InternalError& error) {
      message = error.what();
    }
    EXPECT_EQ(message.empty(), problem.empty()) << message;
    EXPECT_NE(message.find(problem), std::string::npos) << message;
  }
}

}  // namespace
}  // namespace onnxc::opt
