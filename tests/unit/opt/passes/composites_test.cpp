#include "opt/passes/composites.h"

#include <gtest/gtest.h>

#include <initializer_list>
#include <memory>
#include <string>

#include "ir/text.h"
#include "ir/walk.h"
#include "opt/passes/simplify.h"
#include "unit/opt/passes/expect_rewrite.h"

namespace onnxc::opt {
namespace {

const std::string kSoftmax =
    "top = reduce x max [1]; d = subtract x top; e = exp d; total = reduce e add [1];";
const std::string kScores =
    "q = input f32[h,n,4]; k = input f32[h,4,m]; v = input f32[h,m,6]; s = matmul q k;";

// Of `scores`, as `p`.
std::string softmax_of(const std::string& scores, const std::string& axis = "[2]") {
  return "top = reduce " + scores + " max " + axis + "; d = subtract " + scores +
         " top; e = exp d; total = reduce e add " + axis + "; p = divide e total;";
}

// "attention/3(softmax/1)": each composite with its number of operands, and those in its body.
std::string outline(const Graph& graph, RegionId region = kRootRegion) {
  std::string text;
  const auto order = run_order(graph);
  for (const ValueId id : order[region]) {
    const Primitive& primitive = graph.at(id);
    if (const auto* composite = std::get_if<Composite>(&primitive.operation)) {
      text += std::string(keyword_of(composite->kind)) + "/";
      text += std::to_string(primitive.operands.size());
    }
    for (const RegionId inner : regions_of(primitive))
      if (const std::string nested = outline(graph, inner); !nested.empty())
        text += "(" + nested + ")";
  }
  return text;
}

struct Case {
  std::string statements;  // They compute `y`, unless they have a `return`.
  const char* raised = "";
};

// Each case is simplified, as in a compile. The round trip must give that graph again.
void expect_raised(const std::string& inputs, std::initializer_list<Case> cases) {
  for (const auto& [statements, expected] : cases) {
    SCOPED_TRACE(statements);
    const bool returns = statements.find("return y") != std::string::npos;
    const std::shared_ptr<Graph> before =
        simplify(*parse_graph(inputs + statements + (returns ? "" : "; return y")));
    const std::shared_ptr<Graph> raised = raise_composites(before);
    EXPECT_EQ(outline(*raised), expected) << print_graph(*raised);
    EXPECT_EQ(raised == before, std::string(expected).empty());
    expect_same_results(*before, *raised);
    EXPECT_EQ(print_graph(*parse_graph(print_graph(*raised))), print_graph(*raised));
    EXPECT_EQ(canonical_text(*decompose(raised).graph), canonical_text(*before));
  }
}

TEST(Composites, BodyTakesTheOperandsAndSharesTheConstants) {
  const std::string start =
      "x = input f32[n,8]; zero = constant f32[1,1] 0; slope = constant f32[1,1] 0.25;";
  const std::string inlined =
      start + "b = less x zero; l = multiply x slope; y = select b l x; return y";
  const std::string raised = start + R"(y = composite x slope leaky_relu [] {
      a = input "operand" f32[n,8]; s = input "operand" f32[1,1]
      b = less a zero; l = multiply a s; r = select b l a; return r
    }; return y)";
  expect_rewrite([](const auto& graph) { return raise_composites(graph); }, inlined, raised);
  expect_rewrite([](const auto& graph) { return decompose(graph).graph; }, raised, inlined);
}

TEST(Composites, RaisesSoftmax) {
  expect_raised(
      "x = input f32[n,8];",
      {
          {kSoftmax + "y = divide e total", "softmax/1"},
          {kSoftmax + "one = constant f32[1,1] 1; r = divide one total; y = multiply r e",
           "softmax/1"},
          {kSoftmax + "y = divide e total; return y, e"},
          {kSoftmax + "r = divide e total; y = add r top"},
          {kSoftmax + "y = divide total e"},
          {kSoftmax + "other = reduce e add [0]; y = divide e other"},
          {kSoftmax + "two = constant f32[1,1] 2; r = divide two total; y = multiply r e"},
      });
}

TEST(Composites, RaisesNorms) {
  const auto root_mean_square = [](const std::string& x) {
    return "q = multiply " + x + " " + x +
           "; t = reduce q add [1]; v = divide t count; w = add v epsilon; r = sqrt w;";
  };
  const std::string centred = "s = reduce x add [1]; mean = divide s count; c = subtract x mean;";
  const std::string inputs = "x = input f32[n,8]; epsilon = constant f32[1,1] 0.01;";
  expect_raised(
      inputs + "count = constant f32[1,1] 8; g = constant f32[1,1] 3;",
      {
          {centred + root_mean_square("c") + "y = divide c r", "layer_norm/2"},
          {centred + root_mean_square("c") + "f = divide g r; y = multiply c f", "layer_norm/3"},
          {root_mean_square("x") + "y = divide x r", "rms_norm/2"},
          {centred + root_mean_square("c") + "y = divide c r; return y, c", "rms_norm/2"},
          {centred + root_mean_square("c") + "y = divide x r"},
      });
  expect_raised(inputs + "count = constant f32[1,1] 7;",
                {{centred + root_mean_square("c") + "y = divide c r"}});
}

TEST(Composites, RaisesActivations) {
  const std::string step = "a = divide x root; e = erf a; step = add e one;";
  const std::string ramp = "a = divide x six; b = add a half; c = max b zero;";
  expect_raised(
      "x = input f32[n]; z = input f32[n]; zero = constant f32[1] 0; half = constant f32[1] 0.5;"
      "one = constant f32[1] 1; root = constant f32[1] 1.4142135; six = constant f32[1] 6;",
      {
          {step + "b = multiply x step; y = multiply b half", "gelu/1"},
          {step + "b = multiply half x; y = multiply b step", "gelu/1"},
          {step + "b = multiply step half; y = multiply x b", "gelu/1"},
          {step + "b = multiply z step; y = multiply b half"},
          {step + "b = multiply x step; y = multiply b six"},
          {"s = sigmoid x; y = multiply s x", "swish/1"},
          {"s = sigmoid x; t = multiply x s; u = sigmoid t; y = multiply t u", "swish/1swish/1"},
          {"s = sigmoid x; y = multiply z s"},
          {ramp + "d = min c one; y = multiply x d", "hard_swish/1"},
          {ramp + "d = min c six; y = multiply x d"},
          {"b = less x zero; l = multiply x half; y = select b l x", "leaky_relu/2"},
          {"b = less x zero; l = multiply x half; y = select b x l"},
          {"b = less x zero; l = multiply x z; y = select b l x"},
      });
}

TEST(Composites, StaysWithinARegion) {
  expect_raised(
      "x = input f32[n]; c = input bool[];",
      {
          {"(y) = if c { s = sigmoid x; t = multiply x s; return t } { return x }", "(swish/1)"},
          {"s = sigmoid x; (y) = if c { t = multiply x s; return t } { return x }"},
      });
}

TEST(Composites, RaisesAttention) {
  const std::string mix = "y = matmul p v";
  expect_raised(
      "mask = input f32[1,n,m]; wide = input f64[1,m,6];" + kScores,
      {
          {softmax_of("s") + mix, "attention/3(softmax/1)"},
          {"c = constant f32[1,1,1] 30; t = tanh s; u = multiply t c; w = add u mask;" +
               softmax_of("w") + mix,
           "attention/4(softmax/1)"},
          {"e = exp s; total = reduce e add [2]; p = divide e total;" + mix, "attention/3"},
          {softmax_of("s") + "a = cast p f64; y = matmul a wide", "attention/3(softmax/1)"},
          // Others use the scores or the weights.
          {softmax_of("s") + mix + "; return y, s", "softmax/1"},
          {softmax_of("s") + mix + "; return y, p", "softmax/1"},
          // No work along rows, or work across them.
          {"p = tanh s;" + mix},
          {softmax_of("s", "[1]") + mix, "softmax/1"},
          // The weights are the right operand.
          {softmax_of("s") + "t = transpose q [0,2,1]; y = matmul t p", "softmax/1"},
      });
  expect_raised(kScores + "longer = input f32[h,m+1,6]; zero = constant f32[] 0;",
                {{softmax_of("s") + "w = pad p zero [0,0,0] [0,0,1]; y = matmul w longer",
                  "attention/3(softmax/1)"}});
  expect_raised("q = input f32[n,n]; k = input f32[n,n]; s = matmul q k;",
                {
                    {softmax_of("s", "[1]") + "y = matmul p k", "attention/3(softmax/1)"},
                    {softmax_of("s", "[1]") + "y = matmul p p", "softmax/1"},
                    {softmax_of("s", "[1]") + "y = matmul p s", "softmax/1"},
                });
  expect_raised("q = input f32[n,2]; w = constant f32[2,2] [1,2,3,4]; s = matmul q w;",
                {{softmax_of("s", "[1]") + "y = matmul p w", "softmax/1"}});
}

TEST(Composites, DecomposeListsWhatItInlines) {
  const std::shared_ptr<Graph> raised =
      raise_composites(parse_graph(kScores + "b = input f32[h,n,m]; mask = exp b; w = add s mask;" +
                                   softmax_of("w") + "y = matmul p v; z = tanh y; return z"));
  const auto [graph, composites] = decompose(raised);
  // The mask is no part of the body, so the first matmul has moved below it.
  EXPECT_EQ(canonical_text(*graph),
            canonical_text(
                *parse_graph("q = input f32[h,n,4]; k = input f32[h,4,m]; v = input f32[h,m,6];"
                             "b = input f32[h,n,m]; mask = exp b; s = matmul q k; w = add s mask;" +
                             softmax_of("w") + "y = matmul p v; z = tanh y; return z")));
  ASSERT_EQ(composites.size(), 2);
  EXPECT_EQ(composites[0].kind, CompositeKind::Softmax);
  EXPECT_EQ(composites[0].axes, Axes{2});
  EXPECT_EQ(composites[0].operands, std::vector<ValueId>{6});
  EXPECT_EQ(composites[0].parts, (std::vector<ValueId>{7, 8, 9, 10, 11}));
  EXPECT_EQ(composites[1].kind, CompositeKind::Attention);
  EXPECT_EQ(composites[1].operands, (std::vector<ValueId>{0, 1, 2, 4}));
  EXPECT_EQ(composites[1].parts.front(), 5);
  EXPECT_EQ(composites[1].result, 12);

  EXPECT_EQ(decompose(graph).graph, graph);
}

}  // namespace
}  // namespace onnxc::opt
