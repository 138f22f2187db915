// Depthwise blocks against their stages alone, bit for bit, and against the evaluator. A target
// with a tiny cache makes blocks of small images, and one with a vast cache makes none.
#include <fmt/core.h>

#include <algorithm>

#include "harness/compiled_graph.h"
#include "ir/text.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr int64_t kVastCache = int64_t{1} << 40;

struct Block {
  std::string name;
  std::string kernel;
  std::string text;
  int64_t static_cache;  // In bytes: a few of the wide rows, at the first of the sizes.
  int64_t dynamic_cache;
  std::vector<std::string> sizes;

  friend void PrintTo(const Block& block, std::ostream* out) { *out << block.name; }
};

constexpr const char* kPointwise = "[1,1] [1,1] [1,1] [0,0] 1";

// From `x` to `a`.
std::string expansion(int channels) {
  return fmt::format(
      "x = input f32[B,8,H,W]; u = weights f32[{0},8,1,1]; s = weights f32[1,{0},1,1];"
      "e = convolution x u {1} [H,W]; t = add e s; a = abs t;",
      channels, kPointwise);
}

// From `d` to `p`.
std::string projection(int channels, const std::string& size) {
  return fmt::format("w = weights f32[8,{},1,1]; p = convolution d w {} {};", channels, kPointwise,
                     size);
}

std::string in_bytes(const std::string& window, const std::string& size, int taps = 3) {
  return fmt::format(
      "x = input u8[B,8,H,W]; z = constant i32[1,1,1,1] 77; u = weights i8[40,8,1,1];"
      "v = weights i8[40,1,{3},{3}]; w = weights i8[8,40,1,1]; a = dequantize x z; i = cast u i32;"
      "j = cast v i32; k = cast w i32; e = convolution a i {0} [H,W]; f = cast e u8;"
      "g = dequantize f z; d = convolution g j [{3},{3}] {1} 40 {2}; h = cast d u8; m = dequantize "
      "h z;"
      "p = convolution m k {0} {2}; return p",
      kPointwise, window, size, taps);
}

std::vector<Block> blocks() {
  const std::string halved = "[(H+1)/2,(W+1)/2]";
  return {
      {"residual",
       "depthwise-block",
       expansion(24) +
           "v = weights f32[24,1,3,3]; d = convolution a v [3,3] [1,1] [1,1] [1,1] 24 [H,W];" +
           projection(24, "[H,W]") + "y = add p x; return y, p",
       8 << 10,
       256 << 10,
       {"B=2 H=25 W=15", "B=1 H=1 W=2", "B=3 H=2 W=9", "B=0 H=3 W=3"}},
      {"halving",
       "depthwise-block",
       expansion(19) + "v = weights f32[38,1,5,3];" +
           "d = convolution a v [5,3] [2,2] [1,1] [2,1] 19 " + halved + ";" +
           projection(38, halved) + "return p",
       12 << 10,
       256 << 10,
       {"B=2 H=31 W=29", "B=1 H=4 W=4"}},
      {"skipped_rows_and_gaps",
       "depthwise-block",
       expansion(256) + "v = weights f32[256,1,2,1];" +
           "d = convolution a v [2,1] [3,1] [1,1] [7,0] 256 [H,W]; return d",
       64 << 10,
       2 << 20,
       {"B=1 H=15 W=14"}},
      {"dilated_without_expansion",
       "depthwise-block",
       "x = input f32[B,9,H,W]; v = weights f32[9,1,3,3];"
       "d = convolution x v [3,3] [1,1] [2,2] [2,2] 9 [H,W];" +
           projection(9, "[H,W]") + "return p",
       4 << 10,
       256 << 10,
       {"B=2 H=9 W=17"}},
      {"bytes",
       "int-depthwise-block",
       in_bytes("[1,1] [1,1] [1,1]", "[H,W]"),
       4 << 10,
       128 << 10,
       {"B=2 H=25 W=15", "B=1 H=1 W=1"}},
      {"halving_bytes",
       "int-depthwise-block",
       in_bytes("[2,2] [1,1] [1,1]", halved),
       4 << 10,
       128 << 10,
       {"B=2 H=21 W=29"}},
      // A step has two rows of results. The last one lacks its second, and reads a row for it.
      {"bytes_with_a_row_to_spare",
       "int-depthwise-block",
       in_bytes("[2,2] [1,1] [0,0]", "[(H+1)/2-2,(W+1)/2-2]", 5),
       8 << 10,
       128 << 10,
       {"B=2 H=26 W=33"}},
  };
}

class DepthwiseBlock : public testing::TestWithParam<Block> {
 protected:
  static CompiledGraph compile(const std::string& text, const char* name, int64_t cache) {
    Target target = named_target(name).value();
    target.l2_bytes = cache;
    return {parse_graph(text), {.target = target, .code_target = host_target(), .verify = true}};
  }

  static void expect_like_its_stages(const char* target, Shapes shapes, int64_t cache) {
    const Block& block = GetParam();
    const std::string text = instantiate(block.text, parse_sizes(block.sizes.front()), shapes);
    CompiledGraph fused = compile(text, target, cache);
    CompiledGraph apart = compile(text, target, kVastCache);
    const auto convolves = [](const std::string& step) { return step.ends_with("convolution"); };
    EXPECT_EQ(std::ranges::count(fused.steps(), block.kernel), 1);
    EXPECT_EQ(std::ranges::count_if(fused.steps(), convolves), 0);
    EXPECT_EQ(std::ranges::count(apart.steps(), block.kernel), 0);
    for (const std::string& sizes : block.sizes) {
      SCOPED_TRACE(sizes);
      const auto inputs = random_inputs(*parse_graph(text), parse_sizes(sizes));
      const std::vector<RuntimeValue> expected = apart.run(inputs);
      EXPECT_TRUE(all_close(expected, evaluate_text(text, inputs)));
      for (const int threads : {1, 3}) {
        const std::vector<RuntimeValue> results = fused.run(inputs, threads);
        for (size_t i = 0; i < results.size(); ++i)
          EXPECT_TRUE(results[i].tensor() == expected[i].tensor()) << threads << " threads";
      }
      if (shapes == Shapes::Static) break;
    }
  }
};

TEST_P(DepthwiseBlock, StaticShapes) {
  expect_like_its_stages("avx512-vnni", Shapes::Static, GetParam().static_cache);
}

TEST_P(DepthwiseBlock, DynamicShapes) {
  expect_like_its_stages("avx2-vnni", Shapes::Dynamic, GetParam().dynamic_cache);
}

INSTANTIATE_TEST_SUITE_P(, DepthwiseBlock, testing::ValuesIn(blocks()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace onnxc::codegen::cpu
