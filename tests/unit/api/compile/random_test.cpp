// Compiled code against the evaluator on random graphs. ONNXC_RANDOM_GRAPHS says how many, and
// ONNXC_FIRST_SEED where to start.

#include "ir/evaluator/evaluate.h"
#include "ir/text.h"
#include "unit/api/compile/random_graph.h"

namespace onnxc::api {
namespace {

testing::AssertionResult matches_evaluator(const Graph& graph, uint32_t seed) try {
  const char* target = kTargetNames[seed % 3];
  CompiledGraph compiled(random_graph(seed), target);
  std::mt19937 random(seed);
  for (int threads = 1; threads <= 3; ++threads) {
    const Sizes sizes = random_sizes(random);
    const std::vector<RuntimeValue> inputs = random_inputs(graph, sizes, random());
    auto result = all_close(compiled.run(inputs, threads), Evaluator(graph).run(inputs));
    if (!result)
      return result << ", for " << target << " on " << threads << " threads, with "
                    << testing::PrintToString(sizes);
  }
  return testing::AssertionSuccess();
} catch (const std::exception& error) {
  return testing::AssertionFailure() << error.what();
}

// One test for each seed, so that the output names the seed even after a crash.
class RandomGraph : public testing::TestWithParam<uint32_t> {};

TEST_P(RandomGraph, MatchesEvaluator) {
  const std::unique_ptr<Graph> graph = random_graph(GetParam());
  EXPECT_TRUE(matches_evaluator(*graph, GetParam())) << print_graph(*graph);
}

auto seeds() {
  const uint32_t first = setting("ONNXC_FIRST_SEED", 0);
  return testing::Range(first, first + setting("ONNXC_RANDOM_GRAPHS", 400));
}

INSTANTIATE_TEST_SUITE_P(Seed, RandomGraph, seeds(), testing::PrintToStringParamName());

}  // namespace
}  // namespace onnxc::api
