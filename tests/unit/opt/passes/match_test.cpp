#include "opt/passes/match.h"

#include <gtest/gtest.h>

#include "ir/formula.h"

namespace onnxc::opt {
namespace {

TEST(Match, TriesBothOrdersOnlyWhereOperandsCommute) {
  Graph graph;
  const Value x = input(graph, "x", {DType::F32, {4}});
  Value found;
  double number = 0;
  EXPECT_TRUE(matches(3 * x, m::multiply(m::capture(found), m::any_number(number))));
  EXPECT_EQ(found, x);
  EXPECT_EQ(number, 3);
  EXPECT_TRUE(matches(x - 3, m::subtract(m::any, m::number(3))));
  EXPECT_FALSE(matches(3 - x, m::subtract(m::any, m::number(3))));
  EXPECT_FALSE(matches(x + 3, m::subtract(m::any, m::number(3))));
}

TEST(Match, ComparesWithWhatItHasCaptured) {
  Graph graph;
  const Value x = input(graph, "x", {DType::F32, {4}});
  const Value y = input(graph, "y", {DType::F32, {4}});
  Value found;
  const auto swish = m::multiply(m::capture(found), m::unary(UnaryOp::Sigmoid, m::same(found)));
  EXPECT_TRUE(matches(sigmoid(x) * x, swish));
  EXPECT_FALSE(matches(sigmoid(x) * y, swish));
  EXPECT_FALSE(matches(tanh(x) * x, swish));
  EXPECT_FALSE(matches(x, swish));
}

TEST(Match, NumbersAreExactUnlessGivenATolerance) {
  Graph graph;
  const Value tenth = scalar(graph, DType::F32, 0.1);
  EXPECT_FALSE(matches(tenth, m::number(0.1)));
  EXPECT_TRUE(matches(full(tenth, {3}), m::number(0.1, 1e-6)));
  EXPECT_FALSE(matches(tenth, m::number(0.1001, 1e-6)));
}

}  // namespace
}  // namespace onnxc::opt
