#include "codegen/loop/print.h"

#include <gtest/gtest.h>

#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen::loop {
namespace {

TEST(LoopPrinter, ShowsLoopsBranchesTypesAndImmediates) {
  Builder b;
  const Expr from = b.buffer(0);
  const Expr begin = b.task_begin();
  const Expr end = b.task_end();
  b.loop(begin, end, 8, [&](Expr i) {
    const Expr at = advance(from, i, 4);
    const Expr x = b.load({Scalar::F32, 8}, at);
    b.when(i < 64, [&] { b.store(at, x * 0.5); }, [&] { b.fail(1); });
  });
  EXPECT_EQ(print(b.function()), R"(v0 = buffer #0 : ptr
v1 = task_begin : i64
v2 = task_end : i64
v3 = less v1 v2 : bit
v7 = constant 64 : i64
v9 = constant 0.5 : f32x8
v14 = constant 8 : i64
loop v4 from v1 to v2 {
  v5 = advance v0 v4 #4 : ptr
  v6 = load v5 : f32x8
  v8 = less v4 v7 : bit
  if v8 {
    v10 = multiply v6 v9 : f32x8
    store v5 v10
  } else {
    return #1
  }
  v15 = add v4 v14 : i64
} next v15
)");
}

}  // namespace
}  // namespace onnxc::codegen::loop
