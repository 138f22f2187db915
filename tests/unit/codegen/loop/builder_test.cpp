#include <gtest/gtest.h>

#include <algorithm>

#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen::loop {
namespace {

bool is_in_block(Expr x, int32_t block) {
  const std::vector<InstructionId>& ids = x.builder().function().blocks.at(block);
  return std::count(ids.begin(), ids.end(), x.id()) == 1;
}

TEST(LoopBuilder, FoldsIndexArithmetic) {
  Builder b;
  const Expr n = b.task_end();
  EXPECT_EQ(quotient((b.index(7) * 6) + 1, 4).constant(), 10);
  EXPECT_EQ((b.integer({Scalar::I8}, 127) + 1).constant(), -128);
  EXPECT_EQ((n - n).constant(), 0);
  EXPECT_EQ((((n + 3) * 1) - 3).id(), n.id());
  EXPECT_EQ(((n + 2) * 4).id(), ((n * 4) + 8).id());
}

TEST(LoopBuilder, LeavesFloatsAlone) {
  Builder b;
  const Expr x = b.load({Scalar::F32}, b.buffer(0));
  EXPECT_EQ((x * 0).instruction().opcode, Opcode::Multiply);
  EXPECT_EQ((x - x).instruction().opcode, Opcode::Subtract);
}

TEST(LoopBuilder, SharesArithmeticButNotLoads) {
  Builder b;
  const Expr x = b.load({Scalar::F32}, b.buffer(0));
  EXPECT_EQ((x * x).id(), (x * x).id());
  EXPECT_NE(b.load({Scalar::F32}, b.buffer(0)).id(), x.id());
}

TEST(LoopBuilder, HoistsAsFarAsOperandsAllow) {
  Builder b;
  b.loop(b.task_end(), [&](Expr i) {
    b.loop(b.task_end(), [&](Expr j) {
      EXPECT_TRUE(is_in_block(b.task_begin() * 3, 0));
      EXPECT_TRUE(is_in_block(i * 3, i.instruction().block));
      EXPECT_TRUE(is_in_block(i * j, j.instruction().block));
      EXPECT_TRUE(is_in_block(b.load({Scalar::F32}, b.buffer(0)), j.instruction().block));
    });
  });
}

TEST(LoopBuilder, DoesNotShareBetweenBranches) {
  Builder b;
  const Expr n = b.task_end();
  Expr first;
  b.when(0 < n, [&] { first = n * n; }, [&] { EXPECT_NE((n * n).id(), first.id()); });
  EXPECT_FALSE(is_in_block(first, 0));
}

TEST(LoopBuilder, DropsControlThatIsDecided) {
  Builder b;
  int bodies = 0;
  b.loop(b.index(0), [&](Expr) { bodies += 100; });
  b.loop(b.index(1), [&](Expr) { bodies += 1; });
  b.when(b.index(1) < 0, [&] { bodies += 100; }, [&] { bodies += 1; });
  EXPECT_EQ(bodies, 2);
  EXPECT_EQ(b.function().blocks.size(), 1);
}

TEST(LoopBuilder, ConstantStepsBecomeDisplacements) {
  Builder b;
  const Expr near = b.load({Scalar::F32}, advance(b.buffer(0), b.task_begin() + 1, 4));
  const Expr far = b.load({Scalar::F32}, advance(b.buffer(0), b.task_begin() + 5, 4));
  EXPECT_EQ(near.operand(0).id(), far.operand(0).id());
  EXPECT_EQ(far.instruction().immediate, 20);
}

}  // namespace
}  // namespace onnxc::codegen::loop
