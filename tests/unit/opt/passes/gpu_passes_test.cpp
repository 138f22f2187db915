#include <fmt/core.h>
#include <gtest/gtest.h>

#include <optional>
#include <string>

#include "ir/evaluator/evaluate.h"
#include "ir/text.h"
#include "opt/passes/attention_views.h"
#include "opt/passes/merge_matmuls.h"
#include "opt/passes/rules.h"
#include "opt/passes/tensor_cores.h"
#include "unit/opt/passes/expect_rewrite.h"

namespace onnxc::opt {
namespace {

const std::string kSiblings = R"(
    x = input f32[n,1]; a = constant f32[1,8] [1,2,3,4,5,6,7,8]; p = matmul x a
    b = constant f32[1,8] [9,8,7,6,5,4,3,2]; q = matmul x b
)";

// The graph after the pass, which must keep its results.
std::shared_ptr<Graph> merged(const std::string& text) {
  std::shared_ptr<Graph> after = merge_sibling_matmuls(parse_graph(text));
  expect_same_results(*parse_graph(text), *after);
  return parse_graph(canonical_text(*after));
}

std::vector<Value> matmuls_of(Graph& graph) {
  std::vector<Value> found;
  for (ValueId id = 0; id < graph.size(); ++id)
    if (graph.at(id).op() == Op::MatMul) found.push_back(graph.value(id));
  return found;
}

TEST(MergeMatmuls, SiblingsBecomeSlicesOfOne) {
  const std::string views = "t = transpose p [1,0]; u = transpose q [1,0]; return t, u";
  expect_rewrite(merge_sibling_matmuls, kSiblings + views, R"(
      x = input f32[n,1]; a = constant f32[1,8] [1,2,3,4,5,6,7,8]
      b = constant f32[1,8] [9,8,7,6,5,4,3,2]; w = concat a b 1; y = matmul x w
      p = slice y [0,0] [1,1] [n,8]; q = slice y [0,8] [1,1] [n,8]
  )" + views);
}

TEST(MergeMatmuls, BiasesAndScalesThatOnlySomeHave) {
  const auto graph = merged(kSiblings + R"(
      c = add p b; s = constant f32[1,1] 0.5; d = multiply q s
      t = transpose c [1,0]; u = transpose d [1,0]; return t, u)");
  EXPECT_EQ(matmuls_of(*graph).size(), 1);
}

TEST(MergeMatmuls, QuantisedWeightsStayQuantised) {
  const auto graph = merged(R"(
      x = input f32[n,1]; z = constant f32[1,1] 8; s = constant f32[1,1] 0.5
      r = constant f32[8,1] [1,2,4,8,1,2,4,8]
      a = constant u4[8,1] [1,2,3,4,5,6,7,8]; c = dequantize a z s; e = transpose c [1,0]
      b = constant u4[8,1] [9,8,7,6,5,4,3,2]; d = dequantize b z r; f = transpose d [1,0]
      p = matmul x e; q = matmul x f; t = transpose p [1,0]; u = transpose q [1,0]; return t, u)");
  const std::vector<Value> matmuls = matmuls_of(*graph);
  ASSERT_EQ(matmuls.size(), 1);
  const Value weights = under_views(matmuls[0].operand(1));
  ASSERT_EQ(weights.op(), Op::Dequantize);
  EXPECT_EQ(to_string(weights.operand(0).type()), "u4[16,1]");
}

TEST(MergeMatmuls, LeavesEpiloguesResultsAndUnlikeWeights) {
  for (const char* rest : {
           "t = transpose p [1,0]; u = exp q; return t, u",
           "t = transpose p [1,0]; u = transpose q [1,0]; return t, u, q",
           "h = constant f16[1,8] [1,2,3,4,5,6,7,8]; w = cast h f32; r = matmul x w;"
           "t = transpose p [1,0]; u = transpose r [1,0]; return t, u",
       })
    EXPECT_EQ(matmuls_of(*merged(kSiblings + rest)).size(), 2) << rest;
}

const auto kFollow = [](const auto& graph) { return follow_half_types(*graph); };
const auto kConvert = [](const auto& graph) { return convert_half_operands(*graph); };

TEST(TensorCores, ContractionsFollowTheModelsTypes) {
  for (const std::string type : {"f16", "bf16"}) {
    const std::string start = fmt::format(
        "a = input {0}[2,16]; b = input {0}[3,16]; c = cast a f32; d = cast b f32; t = transpose d "
        "[1,0];",
        type);
    expect_rewrite(kFollow, start + "y = matmul c t; return y",
                   fmt::format("{}y = matmul c t {}; return y", start, type));
  }
}

TEST(TensorCores, AnOperandOfAnotherTypeIsNotRounded) {
  for (const std::string other : {"f64", "bf16"}) {
    const std::string text = "a = input f16[2,16]; b = input " + other +
                             "[16,3]; c = cast a f32; d = cast b f32; y = matmul c d; return y";
    expect_rewrite(kFollow, text, text);
  }
}

TEST(TensorCores, AnAttentionRoundsItsValuesButNotItsWeights) {
  const std::string start =
      "x = input f32[2,16]; v = input f32[16,3]; m = reduce x max [1]; d = subtract x m; e = exp "
      "d;";
  const auto kept = [](const std::string& text) {
    return canonical_text(*keep_attention_weights(*parse_graph(text)));
  };
  const auto same = [](const std::string& text) { return canonical_text(*parse_graph(text)); };
  EXPECT_EQ(kept(start + "y = matmul e v f16; return y"),
            same(start + "h = cast v f16; w = cast h f32; y = matmul e w; return y"));
  const std::string cast_by_the_model =
      start + "h = cast e f16; p = cast h f32; y = matmul p v f16; return y";
  EXPECT_EQ(kept(cast_by_the_model), same(cast_by_the_model));
}

TEST(TensorCores, CastsComeBeforeViews) {
  expect_rewrite(kConvert,
                 "a = input f32[17,2]; b = input f32[17,3]; t = transpose a [1,0];"
                 "y = matmul t b f16; return y",
                 "a = input f32[17,2]; b = input f32[17,3]; c = cast a f16; t = transpose c [1,0];"
                 "d = cast b f16; y = matmul t d f16 : f32[2,3]; return y");
}

TEST(TensorCores, Tf32RoundsHalvesAwayFromZero) {
  const auto graph =
      parse_graph("a = input f32[3,1]; b = constant f32[1,1] 1; y = matmul a b tf32; return y");
  const RuntimeValue input =
      Tensor::of_floats(DType::F32, {3, 1}, {1 + 0x1p-11, -1 - 0x1p-11, 1 + 0x1.fp-12});
  EXPECT_EQ(Evaluator(*graph).run({&input, 1})[0].tensor().to_floats(),
            (std::vector<double>{1 + 0x1p-10, -1 - 0x1p-10, 1}));
}

// From the logits x to the weights p.
std::string softmax_along(const std::string& axis) {
  return "a = reduce x max [" + axis + "]; d = subtract x a; e = exp d; z = reduce e add [" + axis +
         "]; p = divide e z;";
}

// The pass keeps the results. Gives the matmul of the scores, if no view follows it any more.
std::optional<std::string> straight_scores(const std::string& text) {
  const std::unique_ptr<Graph> after = straighten_attentions(*parse_graph(text));
  expect_same_results(*parse_graph(text), *after);
  const auto graph = parse_graph(canonical_text(*after));
  Value step = matmuls_of(*graph).back().operand(0);
  while (is_elementwise(step.op())) step = step.operand(0);
  return step.op() == Op::MatMul ? std::optional(to_string(step.type())) : std::nullopt;
}

TEST(Straighten, HeadsThatShareKeysGetAnAxis) {
  for (const std::string rows : {"m", "1"}) {
    EXPECT_EQ(
        straight_scores(fmt::format(
            "q = input f32[6,{0},4]; k = input f32[2,4,5]; v = input f32[2,5,3]; bias = input "
            "f32[6,1,5]; g = reshape q [2,3*{0},4]; s = matmul g k; r = reshape s [6,{0},5]; x = "
            "add r bias; {1} w = reshape p [2,3*{0},5]; y = matmul w v; return y",
            rows, softmax_along("2"))),
        rows == "m" ? "f32[2,3,m,5]" : "f32[2,3,5]");
  }
}

TEST(Straighten, KeysOnTwoAxes) {
  EXPECT_EQ(straight_scores(
                "q = input f32[4,2]; k = input f32[2,6]; v = input f32[6,3];"
                "c = input f32[2,3]; s = matmul q k; b = matmul q c; bias = reshape b [2,2,3,1];"
                "r = reshape s [2,2,3,2];"
                "u = add r bias; x = reshape u [4,6];" +
                softmax_along("1") + "y = matmul p v; return y"),
            "f32[4,6]");
}

TEST(Straighten, LeavesRowsThatAreCutApart) {
  EXPECT_EQ(straight_scores("q = input f32[2,2]; k = input f32[2,6]; v = input f32[3,3];"
                            "s = matmul q k; x = reshape s [4,3];" +
                            softmax_along("1") + "y = matmul p v; return y"),
            std::nullopt);
}

}  // namespace
}  // namespace onnxc::opt
