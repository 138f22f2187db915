// The check that the tests of rewrites rest on must be able to fail.
#include "unit/opt/passes/expect_rewrite.h"

#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>

#include "ir/text.h"

namespace onnxc::opt {
namespace {

bool is_noticed(const std::string& inputs, const std::string& before, const std::string& after) {
  testing::TestPartResultArray failures;
  const testing::ScopedFakeTestPartResultReporter reporter(&failures);
  expect_same_results(*parse_graph(inputs + ";" + before + "; return y"),
                      *parse_graph(inputs + ";" + after + "; return y"));
  return failures.size() > 0;
}

TEST(ExpectRewrite, NoticesSwappedDimensions) {
  const std::string x = "x = input f32[n,m]";
  EXPECT_FALSE(is_noticed(x, "y = reshape x [m,n]", "y = reshape x [m,n]"));
  EXPECT_TRUE(is_noticed(x, "y = reshape x [m,n]", "y = reshape x [n,m]"));
}

TEST(ExpectRewrite, NoticesAnOverflow) {
  EXPECT_TRUE(is_noticed("k = input i32[8]", "s = multiply k k; y = cast s i64",
                         "w = cast k i64; y = multiply w w"));
}

TEST(ExpectRewrite, NoticesThatNothingWasCompared) {
  const std::string fails = "i = constant i64[1] 2; y = gather x i [-1] : f32[1]";
  EXPECT_TRUE(is_noticed("x = input f32[2]", fails, fails));
}

}  // namespace
}  // namespace onnxc::opt
