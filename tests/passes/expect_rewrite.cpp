#include "passes/expect_rewrite.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "eval/evaluate.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "ir/walk.h"
#include "passes/simplify.h"

namespace onnxc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kSpecials[] = {kInfinity, -kInfinity, std::numeric_limits<double>::quiet_NaN(), 0};

std::vector<Datum> random_inputs(const Graph& graph, bool specials, std::mt19937& random) {
  const Extents symbols(graph.dims().symbol_count(), 3);
  std::vector<Datum> inputs;
  for (const ValueId id : graph.root().inputs) {
    const Type& type = graph.at(id).type;
    Extents extents;
    for (const Dim dim : type.shape) extents.push_back(evaluate(dim, symbols));
    std::vector<double> numbers(element_count(extents));
    for (double& number : numbers) {
      number = is_float(type.dtype) ? (static_cast<double>(random() % 4001) / 1000) - 2
                                    : static_cast<double>(random() % 2);
      if (specials && is_float(type.dtype) && random() % 4 == 0) number = kSpecials[random() % 4];
    }
    inputs.emplace_back(Tensor::of_floats(type.dtype, extents, numbers));
  }
  return inputs;
}

// No results stand for a failed run.
std::vector<Datum> results_of(const Graph& graph, const std::vector<Datum>& inputs) {
  try {
    return Evaluator(graph).run(inputs);
  } catch (const Error&) {
    return {};
  }
}

void expect_close(const Tensor& expected, const Tensor& actual) {
  ASSERT_EQ(describe(expected), describe(actual));
  if (!is_float(expected.dtype())) {
    EXPECT_TRUE(expected == actual);
    return;
  }
  const std::vector<double> a = expected.to_floats();
  const std::vector<double> b = actual.to_floats();
  for (size_t i = 0; i < a.size(); ++i) {
    const bool close = std::isfinite(a[i]) ? std::abs(a[i] - b[i]) <= 1e-5 * (1 + std::abs(a[i]))
                                           : a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]));
    ASSERT_TRUE(close) << "element " << i << " was " << a[i] << " and is " << b[i];
  }
}

// An excerpt puts each constant before its first use.
std::string canonical_text(const Graph& graph) {
  return print_graph(*excerpt(graph, run_order(graph)[0], graph.root().results).graph);
}

}  // namespace

void expect_same_results(const Graph& before, const Graph& after) {
  verify(before);
  verify(after);
  std::mt19937 random(1);
  for (int trial = 0; trial < 6; ++trial) {
    const std::vector<Datum> inputs = random_inputs(before, trial % 2 == 1, random);
    const std::vector<Datum> expected = results_of(before, inputs);
    const std::vector<Datum> actual = results_of(after, inputs);
    ASSERT_EQ(expected.size(), actual.size());
    for (size_t i = 0; i < expected.size(); ++i)
      expect_close(expected[i].tensor(), actual[i].tensor());
  }
}

void expect_simplified(const std::string& before, const std::string& after) {
  SCOPED_TRACE(before);
  const auto graph = parse_graph(before);
  const auto simplified = simplify(*graph);
  const std::string text = canonical_text(*simplified);
  EXPECT_TRUE(text == canonical_text(*parse_graph(after))) << "It became:\n" << text;
  expect_same_results(*graph, *simplified);
}

}  // namespace onnxc
