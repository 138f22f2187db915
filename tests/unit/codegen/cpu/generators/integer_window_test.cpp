// Integer convolution in narrow groups against the evaluator, bit for bit, on every target.
#include <fmt/core.h>

#include <algorithm>

#include "harness/compiled_graph.h"
#include "ir/text.h"
#include "unit/codegen/cpu/generators/neon_machine.h"

namespace onnxc::codegen::cpu {
namespace {

struct Problem {
  std::string name;
  std::string kernel;
  std::string input;    // Its zero point is `z`.
  std::string filters;  // Theirs is `u`.
  std::string window;   // The fields of the convolution.
  std::vector<std::string> sizes;

  friend void PrintTo(const Problem& problem, std::ostream* out) { *out << problem.name; }
};

std::string bytes(const std::string& type, int zero_point) {
  const std::string ones = "[1,1,1,1,1";
  const auto rank = std::ranges::count(type, ',') + 1;
  return fmt::format("{}; z = constant i32{}] {}", type, ones.substr(0, 2 * rank), zero_point);
}

std::string filters(const std::string& type, int zero_point) {
  std::string text = bytes(type, zero_point);
  return text.replace(text.find("z = "), 1, "u");
}

std::vector<Problem> problems() {
  return {
      {"depthwise",
       "int-depthwise",
       bytes("x = input u8[B,67,H,W]", 0),
       filters("w = weights i8[67,1,3,3]", 0),
       "[3,3] [1,1] [1,1] [1,1] 67 [H,W]",
       {"B=2 H=5 W=17", "B=1 H=1 W=1", "B=1 H=2 W=200", "B=0 H=3 W=3"}},
      {"halving",
       "int-depthwise",
       bytes("x = input i8[B,19,H,W]", -3),
       filters("w = weights u8[19,1,5,5]", 128),
       "[5,5] [2,2] [1,1] [2,1] 19 [H/2,W/2]",
       {"B=1 H=10 W=28", "B=2 H=3 W=2"}},
      {"five_rows",
       "int-depthwise",
       bytes("x = input u8[1,32,H,W]", 255),
       filters("w = weights i8[32,1,5,2]", 0),
       "[5,2] [1,1] [1,3] [2,-1] 32 [H,W]",
       {"H=7 W=9", "H=2 W=3"}},
      {"zero_points_of_filters",
       "int-depthwise",
       bytes("x = input u8[1,9,H,W]", 7),
       filters("w = weights u8[18,1,3,3]", 255),
       "[3,3] [1,3] [2,1] [2,1] 9 [H,W/3]",
       {"H=6 W=30", "H=1 W=4"}},
      {"long_line",
       "int-depthwise",
       bytes("x = input i8[2,5,W]", 127),
       filters("w = weights i8[15,1,9]", 0),
       "[9] [1] [4] [16] 5 [W]",
       {"W=41", "W=2"}},
      {"large_multiplier",
       "int-depthwise",
       bytes("x = input u8[1,2,3,W]", 1),
       filters("w = weights i8[70,1,1,3]", 0),
       "[1,3] [1,1] [1,1] [0,1] 2 [3,W]",
       {"W=11"}},
      {"three_axes",
       "int-depthwise",
       bytes("x = input u8[1,8,D,H,W]", 9),
       filters("w = weights i8[8,1,2,3,2]", 0),
       "[2,3,2] [2,1,1] [1,1,1] [1,1,0] 8 [D/2,H,W]",
       {"D=4 H=5 W=9"}},
      {"all_as_inputs",
       "int-depthwise",
       "x = input u8[1,21,4,W]; p = input u8[1,1,1,1]; z = cast p i32",
       filters("w = input i8[21,1,3,3]", 0),
       "[3,3] [1,1] [1,1] [1,1] 21 [4,W]",
       {"W=9"}},
      {"rows_with_gaps",
       "int-depthwise",
       "t = input u8[1,3,W,80]; s = slice t [0,0,0,10] [1,1,1,1] [1,3,W,70];"
       "x = transpose s [0,3,1,2]; z = constant i32[1,1,1,1] 4",
       filters("w = weights i8[70,1,3,3]", 0),
       "[3,3] [1,1] [1,1] [1,1] 70 [3,W]",
       {"W=5", "W=1"}},
      {"groups_of_three",
       "int-groupwise",
       bytes("x = input u8[1,21,4,W]", 200),
       filters("w = weights i8[35,3,3,3]", 0),
       "[3,3] [1,1] [1,1] [1,1] 7 [4,W]",
       {"W=10"}},
      {"groups_of_four",
       "int-groupwise",
       bytes("x = input u8[1,36,4,W]", 0),
       filters("w = weights i8[36,4,3,3]", 0),
       "[3,3] [1,2] [1,1] [1,1] 9 [4,W/2]",
       {"W=16"}},
      {"groups_of_fourteen",
       "int-groupwise",
       bytes("x = input i8[1,98,3,W]", 0),
       filters("w = weights i8[7,14,3,1]", 5),
       "[3,1] [1,1] [1,1] [1,0] 7 [3,W]",
       {"W=6"}},
      {"wide_groups",
       "int-convolution",
       bytes("x = input u8[1,51,3,W]", 3),
       filters("w = weights i8[60,17,3,3]", 0),
       "[3,3] [1,1] [1,1] [1,1] 3 [3,W]",
       {"W=6"}},
      {"vast_dilation",
       "int-convolution",
       bytes("x = input u8[1,9,W]", 3),
       filters("w = weights i8[9,1,2]", 0),
       "[2] [1] [5000] [1] 9 [W]",
       {"W=6"}},
  };
}

class IntegerWindow : public testing::TestWithParam<Problem> {
 protected:
  static std::string text_of(const Sizes& sizes, Shapes shapes) {
    const Problem& problem = GetParam();
    return instantiate(fmt::format("{}; {}; a = dequantize x z; b = dequantize w u;"
                                   "c = convolution a b {}; return c",
                                   problem.input, problem.filters, problem.window),
                       sizes, shapes);
  }

  static void expect_exact(const std::string& target, Shapes shapes) {
    SCOPED_TRACE(target);
    const std::string text = text_of(parse_sizes(GetParam().sizes.front()), shapes);
    CompiledGraph compiled(text, target);
    EXPECT_EQ(std::ranges::count(compiled.steps(), GetParam().kernel), 1);
    for (const std::string& sizes : GetParam().sizes) {
      const auto inputs = random_inputs(*parse_graph(text), parse_sizes(sizes + " I=128"));
      const std::vector<RuntimeValue> expected = evaluate_text(text, inputs);
      EXPECT_TRUE(all_close(compiled.run(inputs, 2), expected)) << sizes;
      if (shapes == Shapes::Dynamic) continue;
      if (!target.starts_with("neon")) break;
      const auto neon = api::compile(parse_graph(text), {.target = named_target(target)});
      EXPECT_TRUE(all_close(run_on_neon(neon.executable, inputs), expected));
      break;
    }
  }
};

TEST_P(IntegerWindow, StaticShapes) {
  for (const char* target : {"avx2", "avx512-vnni", "neon-dot"})
    expect_exact(target, Shapes::Static);
}

TEST_P(IntegerWindow, DynamicShapes) {
  for (const char* target : {"avx2-vnni", "avx512", "neon"}) expect_exact(target, Shapes::Dynamic);
}

INSTANTIATE_TEST_SUITE_P(, IntegerWindow, testing::ValuesIn(problems()),
                         [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace onnxc::codegen::cpu
