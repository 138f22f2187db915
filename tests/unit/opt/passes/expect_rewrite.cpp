#include "unit/opt/passes/expect_rewrite.h"

#include <gtest/gtest.h>

#include <limits>
#include <optional>
#include <random>

#include "base/tensor/compare.h"
#include "ir/evaluator/evaluate.h"
#include "ir/text.h"
#include "ir/verify.h"
#include "ir/walk.h"
#include "opt/passes/simplify.h"

namespace onnxc::opt {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kSpecials[] = {kInfinity, -kInfinity, std::numeric_limits<double>::quiet_NaN(), 0};
constexpr int kTrials = 16;

// Mostly all different, which shows swapped dimensions. Equal ones pass the guards that ask for it.
Extents symbol_values(size_t count, int trial, std::mt19937& random) {
  Extents values(count, 3);
  if (trial % 4 == 0) return values;
  constexpr int64_t kSizes[] = {1, 2, 5, 7, 9};
  const size_t first = trial + (random() % 2);
  for (size_t i = 0; i < count; ++i) values[i] = kSizes[(first + i) % std::size(kSizes)];
  return values;
}

Tensor random_floats(DType dtype, const Extents& extents, int trial, std::mt19937& random) {
  std::vector<double> numbers(element_count(extents));
  for (double& number : numbers) {
    number = (static_cast<double>(random() % 4001) / 1000) - 2;
    if (trial % 3 == 1 && random() % 4 == 0) number = kSpecials[random() % 4];
  }
  return Tensor::of_floats(dtype, extents, numbers);
}

// By turns 0 and 1, which are valid as indices; small numbers; and all that the type holds.
Tensor random_integers(DType dtype, const Extents& extents, int trial, std::mt19937& random) {
  std::vector<int64_t> numbers(element_count(extents));
  for (int64_t& number : numbers) {
    const uint64_t bits = (uint64_t{random()} << 32) | random();
    if (dtype == DType::Bool && trial < 8) {
      number = trial / 4;  // Each branch of an If meets each kind of size.
    } else if (dtype == DType::Bool || trial % 3 == 0) {
      number = static_cast<int64_t>(bits % 2);
    } else {
      number = trial % 3 == 1 ? static_cast<int64_t>(bits % 41) - 20 : static_cast<int64_t>(bits);
    }
  }
  return Tensor::of_integers(dtype, extents, numbers);
}

std::vector<RuntimeValue> random_inputs(const Graph& graph, int trial, std::mt19937& random) {
  const Extents symbols = symbol_values(graph.dims().symbol_count(), trial, random);
  std::vector<RuntimeValue> inputs;
  for (const ValueId id : graph.root().inputs) {
    const Type& type = graph.at(id).type;
    Extents extents;
    for (const Dim dim : type.shape) extents.push_back(evaluate(dim, symbols));
    const auto make = is_float(type.dtype) ? random_floats : random_integers;
    inputs.emplace_back(make(type.dtype, extents, trial, random));
  }
  return inputs;
}

// Nothing if the run fails.
std::optional<std::vector<RuntimeValue>> results_of(const Graph& graph,
                                                    const std::vector<RuntimeValue>& inputs) {
  try {
    return Evaluator(graph).run(inputs);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

void expect_same_results(const Graph& before, const Graph& after, Runs runs) {
  verify(before);
  verify(after);
  std::mt19937 random(1);
  int compared = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const std::vector<RuntimeValue> inputs = random_inputs(before, trial, random);
    const auto expected = results_of(before, inputs);
    const auto actual = results_of(after, inputs);
    ASSERT_EQ(expected.has_value(), actual.has_value()) << "in trial " << trial;
    if (!expected || !actual) continue;
    ++compared;
    ASSERT_EQ(expected->size(), actual->size());
    for (size_t i = 0; i < expected->size(); ++i)
      EXPECT_EQ(mismatch((*actual)[i], (*expected)[i], {1e-5, 1e-5}), std::nullopt);
  }
  EXPECT_EQ(compared == 0, runs == Runs::Never) << compared << " trials gave results to compare";
}

std::string canonical_text(const Graph& graph) {
  return print_graph(*excerpt(graph, run_order(graph)[0], graph.root().results).graph);
}

void expect_rewrite(const std::function<std::shared_ptr<Graph>(std::shared_ptr<Graph>)>& pass,
                    const std::string& before, const std::string& after, Runs runs) {
  SCOPED_TRACE(before);
  const std::shared_ptr<Graph> graph = parse_graph(before);
  const std::shared_ptr<Graph> rewritten = pass(graph);
  const std::string text = canonical_text(*rewritten);
  EXPECT_TRUE(text == canonical_text(*parse_graph(after))) << "It became:\n" << text;
  expect_same_results(*graph, *rewritten, runs);
}

void expect_simplified(const std::string& before, const std::string& after, Runs runs) {
  expect_rewrite([](const auto& graph) { return simplify(*graph); }, before, after, runs);
}

}  // namespace onnxc::opt
