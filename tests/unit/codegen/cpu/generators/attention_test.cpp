// Attentions, and the matmuls that round as theirs do, against the evaluator in every precision.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "harness/compiled_graph.h"
#include "ir/text.h"
#include "opt/precision/rounded_products.h"
#include "unit/codegen/cpu/generators/neon_machine.h"
#include "unit/ir/evaluator/literals.h"

namespace onnxc::codegen::cpu {
namespace {

using Steps = std::vector<std::string>;
using Values = std::vector<RuntimeValue>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// From the scores `x` to the weights `p`.
const std::string kSoftmax = R"(m = reduce x max [3]; d = subtract x m; e = exp d
    t = reduce e add [3]; p = divide e t)";
const std::string kDropsNan = R"(m = reduce x max [3]; d = subtract x m; e = exp d
    t = reduce e add [3]; w = divide e t; odd = not_equal w w; zero = constant f32[] 0
    p = select odd zero w)";
const std::string kSink = R"(sink = constant f32[1,2,1,1] [4,-1]; most = reduce x max [3]
    m = max most sink; d = subtract x m; e = exp d; t = reduce e add [3]; gap = subtract sink m
    rest = exp gap; all = add t rest; p = divide e all)";
const std::string kMoreWork = R"(m = reduce x max [3]; d = subtract x m; e = exp d
    t = reduce e add [3]; w = divide e t; most = constant f32[] 0.0625; p = min w most)";
const std::string kNoSoftmax = "e = tanh x; a = abs e; t = reduce a add [3]; p = divide e t";

struct Case {
  std::string scoring;  // The compute types.
  std::string weighing;
  std::string rows = kSoftmax;

  // The heads lie as a model's projections give them, and both share their keys.
  std::string text(const std::string& results) const {
    return fmt::format(R"(
      queries = input f32[B,M,2,D]; keys = input f32[B,N,1,D]; values = input f32[B,N,2,W]
      mask = input f32[B,1,M,N]; q = transpose queries [0,2,1,3]; k = transpose keys [0,2,3,1]
      v = transpose values [0,2,1,3]; s = matmul q k {}; half = constant f32[] 0.75
      scaled = multiply s half; x = add scaled mask; {}
      c = matmul p v {}; y = negate c; return {})",
                       scoring, rows, weighing, results);
  }
};

// A kernel's weights differ from the evaluator's in their last bits, so one that lies at a tie may
// round the other way. This is what all such weights of a row can add up to.
double slack_at_ties(std::span<const double> weights, const std::string& compute) {
  constexpr double kLastBits = 4e-6;
  if (compute == "full" || weights.empty()) return 0;
  const auto [least, most] = std::ranges::minmax(weights);
  const double byte_step = (std::max(most, 0.0) - std::min(least, 0.0)) / 255;
  double slack = 0;
  for (const double weight : weights) {
    if (weight == 0 || std::isnan(weight)) continue;
    const double step = compute == "bf16" ? std::ldexp(1, std::ilogb(weight) - 7) : byte_step;
    const double steps = std::abs(weight / step);
    if (std::abs(steps - std::floor(steps) - 0.5) < steps * kLastBits) slack += step;
  }
  return slack;
}

void expect_like_evaluator(const Tensor& result, const Case& test, const Values& inputs) {
  const Values expected = evaluate_text(test.text("y, p"), inputs);
  ASSERT_EQ(result.extents(), expected[0].tensor().extents());
  const std::vector<double> actual = result.to_floats();
  const std::vector<double> wanted = expected[0].tensor().to_floats();
  const std::vector<double> weights = expected[1].tensor().to_floats();
  const size_t keys = expected[1].tensor().extents().back();
  const size_t width = result.extents().back();
  double slack = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (i % width == 0)
      slack = slack_at_ties(std::span(weights).subspan(i / width * keys, keys), test.weighing);
    if (std::isnan(wanted[i])) {
      ASSERT_TRUE(std::isnan(actual[i])) << "element " << i;
    } else {
      ASSERT_NEAR(actual[i], wanted[i], 0x1p-18 + slack) << "element " << i;
    }
  }
}

void expect_like_evaluator(CompiledGraph& compiled, const Case& test, const Values& inputs) {
  const Tensor result = compiled.run(inputs).front().tensor();
  expect_like_evaluator(result, test, inputs);
  EXPECT_TRUE(compiled.run(inputs, 3).front().tensor() == result) << "3 threads differ from 1";
}

Values inputs_for(const Case& test, const std::string& sizes) {
  return random_inputs(*parse_graph(test.text("y")), parse_sizes(sizes));
}

void expect_fused(const CompiledGraph& compiled) {
  const Steps steps = compiled.steps();
  EXPECT_EQ(steps, Steps(std::max<size_t>(steps.size(), 1), "attention"));
}

void set_elements(RuntimeValue& value, int64_t first, int64_t count, double number) {
  std::vector<double> elements = value.tensor().to_floats();
  std::fill_n(elements.begin() + first, count, number);
  value = Tensor::of_floats(DType::F32, value.tensor().extents(), elements);
}

TEST(Attention, TakesAnySizeOnEveryTarget) {
  for (const std::string& target : target_names()) {
    for (const Case& test : {Case{"bf16", "int8_rows"}, {"int7_rows", "bf16"}}) {
      SCOPED_TRACE(target + " " + test.scoring);
      CompiledGraph compiled(test.text("y"), target);
      expect_fused(compiled);
      for (const char* sizes :
           {"B=2 M=7 N=19 D=5 W=3", "B=1 M=50 N=67 D=32 W=49", "B=1 M=1 N=1 D=1 W=1",
            "B=1 M=3 N=530 D=18 W=16", "B=1 M=5 N=0 D=4 W=4", "B=1 M=5 N=6 D=0 W=4"}) {
        SCOPED_TRACE(sizes);
        expect_like_evaluator(compiled, test, inputs_for(test, sizes));
      }
    }
  }
}

TEST(Attention, TakesFixedSizes) {
  for (const char* compute : {"full", "bf16", "int8_rows"}) {
    for (const char* sizes : {"B=2 M=33 N=128 D=32 W=32", "B=3 M=9 N=21 D=7 W=70"}) {
      SCOPED_TRACE(fmt::format("{} {}", compute, sizes));
      const Case test = {compute, compute};
      const std::string text = instantiate(test.text("y"), parse_sizes(sizes), Shapes::Static);
      CompiledGraph compiled(text, "avx512-bf16");
      expect_fused(compiled);
      expect_like_evaluator(compiled, test, inputs_for(test, sizes));
    }
  }
}

TEST(Attention, RunsAsArmCode) {
  for (const std::string& target : target_names()) {
    if (named_target(target)->architecture != Architecture::Arm) continue;
    SCOPED_TRACE(target);
    const Case test = {"bf16", "int8_rows"};
    const Values inputs = inputs_for(test, "B=1 M=9 N=23 D=6 W=9");
    const auto compiled =
        api::compile(parse_graph(test.text("y")), {.target = named_target(target)});
    expect_like_evaluator(run_on_neon(compiled.executable, inputs).front().tensor(), test, inputs);
  }
}

// As a QDQ model has it. The logits have two values, so that no weight is near a tie.
TEST(Attention, TakesIntegerMatmuls) {
  const std::string text = R"(
      q = input u8[4,21,12]; keys = input i8[4,24,12]; v = input i8[4,24,20]; z = constant i32[] 9
      k = transpose keys [0,2,1]; a = dequantize q z; b = cast k i32; s = matmul a b int8
      one = constant i32[] 1; odd = and s one; f = cast odd f32; low = constant f32[] -200
      x = multiply f low; m = reduce x max [2]; d = subtract x m; e = exp d; t = reduce e add [2]
      p = divide e t; steps = constant f32[] 251.3; w = multiply p steps; r = round w
      bytes = cast r u8; c = cast bytes i32; u = cast v i32; y = matmul c u int8; return y)";
  const Values inputs = random_inputs(*parse_graph(text), {});
  for (const char* target : {"avx2", "avx512-vnni", "neon-dot"}) {
    SCOPED_TRACE(target);
    CompiledGraph compiled(text, target);
    EXPECT_EQ(compiled.steps().back(), "attention");
    EXPECT_TRUE(all_close(compiled.run(inputs, 2), evaluate_text(text, inputs)));
  }
}

TEST(Attention, SendsMasksAndNanWhereTheFormulaDoes) {
  const std::string sizes = "B=2 M=9 N=21 D=8 W=5";
  for (const std::string& rows : {kSoftmax, kDropsNan, kSink, kMoreWork, kNoSoftmax}) {
    for (const char* compute : {"full", "bf16", "int8_rows"}) {
      SCOPED_TRACE(rows + " " + compute);
      const Case test = {compute, compute, rows};
      const std::string text = instantiate(test.text("y"), parse_sizes(sizes), Shapes::Static);
      CompiledGraph compiled(text, "avx512-bf16");
      expect_fused(compiled);
      Values inputs = inputs_for(test, sizes);
      set_elements(inputs[3], 3, 39, -kInfinity);  // Most of one row, and all of the next.
      set_elements(inputs[3], 70, 1, kNan);
      set_elements(inputs[3], 90, 1, kInfinity);
      set_elements(inputs[3], 105, 10, -1e9);
      set_elements(inputs[0], 115, 1, -kNan);
      expect_like_evaluator(compiled, test, inputs);
      set_elements(inputs[1], 200, 1, kNan);
      set_elements(inputs[2], 7, 1, kNan);
      expect_like_evaluator(compiled, test, inputs);
    }
  }
}

TEST(Attention, ReadsTheKeysOfFewQueriesWhereTheyLie) {
  const Case test = {"full", "full"};
  CompiledGraph compiled(instantiate(test.text("y"), parse_sizes("B=2 D=8 W=8"), Shapes::Static),
                         "avx2");
  EXPECT_EQ(compiled.steps(), Steps(2, "attention"));
  for (const char* lengths : {"M=1 N=40", "M=3 N=9", "M=4 N=9", "M=5 N=8300"})
    expect_like_evaluator(compiled, test, inputs_for(test, lengths + std::string(" B=2 D=8 W=8")));
}

TEST(Attention, FusesThroughViewsOfItsBatch) {
  const std::string text = R"(
      q = input f32[B,M,8]; k = input f32[B,8,M]; v = input f32[B,M,8]; mask = input f32[C,1,M]
      s = matmul q k; wide = broadcast s [broadcast(B,C),M,M]
      bias = broadcast mask [broadcast(B,C),1,M]; x = add wide bias; m = reduce x max [2]
      d = subtract x m; e = exp d; t = reduce e add [2]; p = divide e t
      u = broadcast v [broadcast(B,C),M,8]; y = matmul p u; return y)";
  CompiledGraph compiled(text, "avx2");
  EXPECT_EQ(compiled.steps(), Steps{"attention"});
  for (const char* sizes : {"B=3 C=3 M=5", "B=1 C=2 M=9", "B=2 C=1 M=1"}) {
    const Values inputs = random_inputs(*parse_graph(text), parse_sizes(sizes));
    EXPECT_TRUE(all_close(compiled.run(inputs), evaluate_text(text, inputs)));
  }
}

TEST(Attention, CopiesAScatteredBiasOnce) {
  const std::string text = R"(
      q = input f32[4,9,8]; k = input f32[4,8,19]; v = input f32[4,19,8]; by_key = input f32[19,1,4]
      bias = transpose by_key [2,1,0]; s = matmul q k; x = add s bias; m = reduce x max [2]
      d = subtract x m; e = exp d; t = reduce e add [2]; p = divide e t; y = matmul p v; return y)";
  CompiledGraph compiled(text, "avx2");
  EXPECT_EQ(compiled.steps(), (Steps{"copy", "attention"}));
  const Values inputs = random_inputs(*parse_graph(text), {});
  EXPECT_TRUE(all_close(compiled.run(inputs), evaluate_text(text, inputs)));
}

TEST(RowsOfBytes, RoundEachRowAndEachColumn) {
  // The rows have steps of 1 and 2, and the columns of 1 and 1/2.
  const auto product = [](const std::string& compute, const std::string& right) {
    const std::string text =
        "a = input f32[3,2]; b = input f32[2,2]; y = matmul a b " + compute + "; return y";
    return show(evaluate_text(text, literals({"f32[3,2] [255,2.5,-9.8,500.2,1,inf]", right})));
  };
  EXPECT_EQ(product("int8_rows", "f32[2,2] [127,0.7,-3.4,-63.5]"),
            "(f32[3,2] 32379 0.5 -2770 -31755 nan nan)");
  EXPECT_EQ(product("int7_rows", "f32[2,2] [63,0.7,-3.4,-31.5]"),
            "(f32[3,2] 16059 64.5 -2130 -15755 nan nan)");
}

TEST(RowsOfBytes, ExpandForAGpu) {
  for (const char* compute : {"int8_rows", "int7_rows"}) {
    const std::string text = fmt::format(
        "a = input f32[2,5,9]; b = input f32[1,9,4]; y = matmul a b {}; return y", compute);
    Values inputs = random_inputs(*parse_graph(text), {});
    set_elements(inputs[0], 11, 1, kInfinity);
    set_elements(inputs[1], 6, 1, kNan);
    const std::string expanded = print_graph(*opt::expand_rounded_products(*parse_graph(text)));
    EXPECT_TRUE(all_close(evaluate_text(expanded, inputs), evaluate_text(text, inputs)));
    const auto compiled = api::compile(parse_graph(text), {.target = named_target("cuda")});
    EXPECT_EQ(print_graph(*compiled.graph).find(compute), std::string::npos);
  }
}

TEST(RowsOfBytes, NeedNoAttention) {
  for (const char* target : {"avx2", "avx512-vnni", "neon-dot"}) {
    for (const char* compute : {"int8_rows", "int7_rows"}) {
      SCOPED_TRACE(fmt::format("{} {}", target, compute));
      const std::string text = fmt::format(R"(
          turned = input f32[2,K,M]; b = input f32[1,K,N]; a = transpose turned [0,2,1]
          c = matmul a b {}; y = abs c; return c, y)",
                                           compute);
      CompiledGraph compiled(text, target);
      EXPECT_EQ(compiled.steps(), Steps{"rounding-matmul"});
      // The last would overflow 32 bits in one sum.
      for (const char* sizes : {"M=25 K=35 N=50", "M=2 K=0 N=3", "M=1 K=70000 N=1"}) {
        Values inputs = random_inputs(*parse_graph(text), parse_sizes(sizes));
        if (inputs[1].tensor().size() == 70000) {
          set_elements(inputs[0], 0, 140000, 1);
          set_elements(inputs[1], 0, 70000, 1);
        }
        EXPECT_TRUE(all_close(compiled.run(inputs, 2), evaluate_text(text, inputs))) << sizes;
      }
    }
  }
}

}  // namespace
}  // namespace onnxc::codegen::cpu
