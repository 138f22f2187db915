// Graphs that are shared with a back end, against the evaluator.
#include <algorithm>

#include "ir/evaluator/evaluate.h"
#include "ir/text.h"
#include "unit/api/compile/random_graph.h"

namespace onnxc::api {
namespace {

int64_t count_regions(const CompiledGraph& compiled) {
  const std::vector<std::string> steps = compiled.steps();
  return std::count(steps.begin(), steps.end(), "offload");
}

// `plain` takes all sums and products, and so cuts a graph into many regions.
void expect_unchanged_results(const std::string& backend) {
  constexpr uint32_t kGraphs = 150;
  int64_t regions = 0;
  for (uint32_t seed = 0; seed < setting("ONNXC_RANDOM_GRAPHS", kGraphs); ++seed) {
    const std::unique_ptr<Graph> graph = random_graph(seed);
    SCOPED_TRACE(testing::Message() << "seed " << seed << '\n' << print_graph(*graph));
    CompiledGraph compiled(random_graph(seed), "avx2", 1, backend);
    regions += count_regions(compiled);
    std::mt19937 random(seed);
    for (int threads = 1; threads <= 3; ++threads) {
      const std::vector<RuntimeValue> inputs =
          random_inputs(*graph, random_sizes(random), random());
      ASSERT_TRUE(all_close(compiled.run(inputs, threads), Evaluator(*graph).run(inputs)));
    }
  }
  EXPECT_GT(regions, kGraphs / 2);
}

TEST(Offload, ToTheExampleChangesNoResult) {
  ::setenv("ONNXC_BACKEND_PATH", ONNXC_EXAMPLE_BACKEND_FOLDER, 1);
  expect_unchanged_results("plain");
}

#ifdef ONNXC_ONEDNN
TEST(Offload, ToOneDnnChangesNoResult) { expect_unchanged_results("onednn"); }

// Weights of 7 bits are summed exactly on any CPU.
TEST(Offload, BytesGiveExactSums) {
  for (const char* ending : {"return s", "y = cast s f32; return y"}) {
    const std::string text =
        instantiate(std::string("x = input u8[1,16,9,9]; all = weights i8[16,16,3,3];"
                                "two = constant i8[1,1,1,1] [2]; w = divide all two;"
                                "s = convolution x w [3,3] [1,1] [1,1] [1,1] 1 : i32[1,16,9,9];") +
                        ending,
                    {}, Shapes::Static);
    CompiledGraph compiled(parse_graph(text), "avx2-vnni", 1, "onednn");
    EXPECT_EQ(count_regions(compiled), 1);
    const std::vector<RuntimeValue> inputs = random_inputs(*parse_graph(text), {});
    EXPECT_EQ(mismatch(compiled.run(inputs).at(0), evaluate_text(text, inputs).at(0), {}),
              std::nullopt);
  }
}
#endif

}  // namespace
}  // namespace onnxc::api
