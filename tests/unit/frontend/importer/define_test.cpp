// The driver: what it makes of a model's structure, and what it says of a faulty one.
#include "frontend/importer/import.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "frontend/importer/registry.h"
#include "ir/verify.h"
#include "ir/walk.h"
#include "unit/frontend/importer/model_text.h"

namespace onnxc::frontend {
namespace {

std::unique_ptr<Graph> define(std::string_view text, const ImportOptions& options = {}) {
  std::unique_ptr<Graph> graph = import_model(parse_model_text(text), options);
  verify(*graph);
  return graph;
}

// "f32[n,?]": a dimension that no input gives is a "?".
std::string result_types(const Graph& graph) {
  std::string text;
  for (const ValueId id : graph.root().results) {
    Type type = graph.at(id).type;
    for (Dim& dim : type.shape) {
      if (!dim.is_constant() && graph.dims().symbol(dim.newest_symbol()).meaning.empty())
        dim = kUnknownExtent;
    }
    text += (text.empty() ? "" : " ") + to_string(type);
  }
  return text;
}

int count_live(const Graph& graph, Op op) {
  int count = 0;
  for (const std::vector<ValueId>& region : run_order(graph)) {
    for (const ValueId id : region) count += graph.at(id).op() == op ? 1 : 0;
  }
  return count;
}

struct TypeCase {
  const char* name;
  const char* model;
  const char* types;
  int deferred = 0;
};

constexpr TypeCase kTypeCases[] = {
    {"unsorted, with a capture",
     "input c bool[]; input x f32[n]\n"
     "z = If(c) then_branch={return y} else_branch={return x}; y = Neg(x); return z",
     "f32[n]"},
    {"shape arithmetic",
     "input x f32[n,t,12]; const two i64[1] {2}; const zero i64[1] {0}; const tail i64[2] {-1,4}\n"
     "s = Shape(x); h = Slice(s, zero, two); c = Concat(h, tail) axis=0; y = Reshape(x, c)\n"
     "return y",
     "f32[n,t,3,4]"},
    {"axes computed from constants",
     "input x f32[n,3]; const f f32[1] {1.7}; r = Floor(f); a = Cast(r) to=7\n"
     "y = ReduceSum(x, a) keepdims=0; return y",
     "f32[n]"},
    {"same padding",
     "input x f32[1,2,h]; input w f32[4,2,3]\n"
     "y = Conv(x, w) auto_pad=SAME_UPPER; return y",
     "f32[1,4,h]"},
    {"branches of two ranks",
     "input c bool[]; input x f32[n,3]; const a i64[1] {0}\n"
     "y = If(c) then_branch={u = Unsqueeze(x, a); return u} else_branch={return x}; return y",
     "f32[*]"},
    {"a branch that must fail",
     "input c bool[]; input x f32[2,3]\n"
     "y = If(c) then_branch={u = Softmax(x) axis=5; return u} else_branch={return x}; return y",
     "f32[2,3]"},
    {"a constant condition",
     "input x f32[2]; const c bool[] {0}\n"
     "y = If(c) then_branch={u = Concat(x, x) axis=0; return u} else_branch={return x}; return y",
     "f32[2]"},
    {"one carried value grows",
     "input m i64[]; input x f32[n,3]\n"
     "p q = Loop(m, _, x, x) body={input i i64[]; input c bool[]; input a f32[*]; input b f32[*]\n"
     "d = Concat(a, b) axis=0; return c d b}; return p q",
     "f32[?,3] f32[n,3]"},
    {"a carried sequence",
     "input m i64[]; input x f32[n,3]; e = SequenceEmpty()\n"
     "s = Loop(m, _, e) body={input i i64[]; input c bool[]; input a f32[*]\n"
     "b = SequenceInsert(a, x); return c b}; return s",
     "sequence<f32[n,3]>"},
    {"non-zero", "input x f32[n,3]; y = NonZero(x); return y", "i64[2,?]"},
    {"strings", "input a string[n,1]; input b string[3]; y = StringConcat(a, b); return y",
     "string[n,3]"},
    {"an unranked operand", "input x f32[*]; y = IsNaN(x); return y", "bool[*]", 1},
    {"an operator that fixes the rank",
     "input x f32[*]; y = Flatten(x); z = Relu(y); s = Shape(x); return z s", "f32[?,?] i64[?]", 2},
    {"a high rank that only bounds it",
     "input x f32[*]; input y f32[1,1,1,1,1,1,1,1,1,1,1,1,1]\n"
     "z = Add(x, y); return z",
     "f32[*]", 1},
    {"weights that tell the rank", "input x f32[*]; input w f32[4,2,1]; y = Conv(x, w); return y",
     "f32[?,4,?]"},
    {"unknown axes",
     "input x f32[3,1]; input a i64[1]; y = Squeeze(x, a); z = Unsqueeze(x, a); return y z",
     "f32[?] f32[?,?,?]", 2},
    {"unknown numbers of axes",
     "input x f32[*]; input y f32[2,3]; input a i64[k]; p = Squeeze(x, a); q = Reshape(y, a)\n"
     "r = ReduceSum(y, a); return p q r",
     "f32[*] f32[*] f32[?,?]", 3},
    {"lists whose length the operator knows",
     "input x f32[*]; input y f32[2,3]; input k i64[*]; p = Pad(x, k); q r = Split(x, k)\n"
     "s t = Split(y, k); return p q s",
     "f32[*] f32[*] f32[?,3]", 2},
    {"dimensions that may be 1", "input x f32[n,1]; y = Squeeze(x); return y", "f32[*]", 1},
    {"attributes through two functions",
     "function Inner(a) { b = Flatten(a) axis=@at; return b }\n"
     "function Outer(a) cut=2 { b = Inner(a) at=@cut; c = Inner(a); return b c }\n"
     "input x f32[2,3,5]; p q = Outer(x); r = Outer(x) cut=0; return p q r",
     "f32[6,5] f32[2,15] f32[1,30]"},
    {"an input that a call leaves out",
     "function F(a, axes) { b = ReduceSum(a, axes); return b }\n"
     "input x f32[2,3]; y = F(x); return y",
     "f32[1,1]"},
};

TEST(Define, InfersTypes) {
  for (const TypeCase& test : kTypeCases) {
    SCOPED_TRACE(test.name);
    const auto graph = define(test.model);
    EXPECT_EQ(result_types(*graph), test.types);
    EXPECT_EQ(count_live(*graph, Op::Deferred), test.deferred);
  }
}

struct FaultCase {
  const char* model;
  std::vector<Kind> kinds;
  std::vector<const char*> words;
  ImportOptions options;
};

const FaultCase kFaultCases[] = {
    {"input x f32[2]; a = Add(x, b); b = Neg(a); c = Neg(b); return c",
     {Kind::InvalidGraph},
     {"cycle", "'a', 'b'"}},
    {"input x f32[2]; a = Neg(x); second: a = Abs(x); return a",
     {Kind::InvalidGraph},
     {"'a' is defined twice", "second"}},
    {"input x f32[2]; join: a = Add(x, ghost); return a gone",
     {Kind::InvalidGraph, Kind::InvalidGraph},
     {"'ghost'", "join", "output 'gone'"}},
    {"opset 30 input x f32[2]; a = Neg(x); return a", {Kind::UnsupportedOpset}, {"30", "29"}},
    {"opset 17 input x f32[2]; a = Gelu(x); return a", {Kind::UnsupportedOpset}, {"opset 20"}},
    {"function F(a) { b = Spin(a); return b }\n"
     "input x f32[2]; a = Warp(x); b = Warp(a); c = F(b)\n"
     "d = If(c) then_branch={e = Twist(x); return e} else_branch={return x}; return d",
     std::vector(4, Kind::UnsupportedOperator),
     {"2 nodes: 'a', 'b'", "Spin", "'F/b'", "Twist"}},
    {"input x f32[2]; input y f32[3]; input k i64[2]\n"
     "a = Add(x, y); b = Neg(a); c = Mul(x, k); return b c",
     {Kind::ShapeMismatch, Kind::TypeMismatch},
     {"node 'a' (Add, opset 21)", "operands: f32[2], i64[2]"}},
    {"input c bool[]; input x f32[2]\n"
     "y = If(c) then_branch={a = Not(x); return a} else_branch={b = Cast(x); return b}; return y",
     {Kind::TypeMismatch, Kind::InvalidAttribute},
     {"node 'a'", "'to' is required"}},
    {"input x f32[2]; a = Softmax(x) axis=0.5; b = Gelu(x) approximate=cubic; return a b",
     {Kind::InvalidAttribute, Kind::InvalidAttribute},
     {"must be an integer, but is a float", "one of 'none', 'tanh', but is 'cubic'"}},
    {"input x f32[2]; a = Add(x); b = Add(x, _); c d = Neg(x); return a b c",
     {Kind::InvalidGraph, Kind::InvalidGraph, Kind::InvalidGraph},
     {"takes 2 inputs", "input 1 is required", "no output 1"}},
    {"opset 13 input x f32[2]; a = ReduceSum(x) axes=[0]; return a",
     {Kind::InvalidAttribute},
     {"is an input from opset 13"}},
    {"input x f32[*]; a = Cast(x) to=99; return a", {Kind::InvalidAttribute}, {"99", "node 'a'"}},
    {"function F(a) { b = G(a); return b } function G(a) { b = F(a); return b }\n"
     "input x f32[2]; y = F(x); return y",
     {Kind::InvalidGraph},
     {"F calls itself"}},
    {"input x f32[n,3]; return x",
     {Kind::BadInput, Kind::BadInput, Kind::BadInput, Kind::BadInput},
     {"no input named 'y'", "it has 'x'", "it has 'n'", "cannot have the shape [2,4]"},
     {.shapes = {{"y", {1}}, {"x", {2, 4}}}, .dims = {{"m", 1}}, .kept_inputs = {"x"}}},
};

void expect_faults(const FaultCase& test) {
  try {
    define(test.model, test.options);
    ADD_FAILURE() << "was not refused";
  } catch (const Error& error) {
    std::vector<Kind> kinds;
    for (const Diagnostic& diagnostic : error.diagnostics()) kinds.push_back(diagnostic.kind);
    EXPECT_EQ(kinds, test.kinds) << error.what();
    for (const char* word : test.words)
      EXPECT_PRED_FORMAT2(testing::IsSubstring, word, error.what());
  }
}

TEST(Define, ReportsEachIndependentFault) {
  for (const FaultCase& test : kFaultCases) {
    SCOPED_TRACE(test.model);
    expect_faults(test);
  }
}

TEST(Define, EqualNamesAreDifferentDimensions) {
  const auto graph = define("input x f32[n,n]; return x");
  const Shape& shape = graph->at(graph->root().results[0]).type.shape;
  EXPECT_NE(shape[0], shape[1]);
  EXPECT_EQ(graph->info().inputs[0].declared, "f32[n,n]");
}

TEST(Define, OptionsFixShapes) {
  const auto graph = define("input x f32[n,h]; input y f32[*]; input z f32[n,?]; return x y",
                            {.shapes = {{"y", {2, 3}}}, .dims = {{"n", 8}}});
  EXPECT_EQ(result_types(*graph), "f32[8,h] f32[2,3]");
  EXPECT_EQ(graph->info().inputs[2].declared, "f32[8,?]");
}

TEST(Define, InitializersAreConstantsUnlessKept) {
  const auto graph = define(
      "input a f32[1]; input b f32[1]; const a f32[1] {1}; const b f32[1] {2}\n"
      "c = Add(a, b); return c",
      {.kept_inputs = {"b"}});
  const ModelInfo& info = graph->info();
  EXPECT_EQ(info.folded_inputs, std::vector<std::string>{"a"});
  ASSERT_EQ(info.inputs.size(), 1);
  EXPECT_EQ(info.inputs[0].fallback, parse_tensor_text("f32[1] {2}"));
}

TEST(Define, RecordsEachNodeOnceWithItsSettledTypes) {
  const auto graph = define(
      "input m i64[]; input x f32[1]\n"
      "repeat: y = Loop(m, _, x) body={input i i64[]; input c bool[]; input a f32[*]\n"
      "b = Concat(a, x) axis=0; return c b}; return y");
  const std::vector<NodeRecord>& nodes = graph->info().nodes;
  ASSERT_EQ(nodes.size(), 2);
  EXPECT_EQ(nodes[1].source.name, "b");
  EXPECT_NE(nodes[1].output_types.at(0), "f32[2]");
  EXPECT_EQ(graph->source_of(graph->root().results[0]).name, "repeat");
}

// Each loop starts from a value of one element, which then grows.
TEST(Define, NestedLoopsSettleInPolynomialTime) {
  constexpr int kDepth = 40;
  std::string text = "function L0(m, x) { return x }\n";
  for (int i = 1; i <= kDepth; ++i) {
    text += fmt::format(
        "function L{}(m, x) {{ y = Loop(m, _, x) body={{input i i64[]; input c bool[]\n"
        "input a f32[*]; b = L{}(m, x); d = Concat(a, b) axis=0; return c d}}; return y }}\n",
        i, i - 1);
  }
  text += fmt::format("input m i64[]; input x f32[1]; y = L{}(m, x); return y", kDepth);
  EXPECT_LT(define(text)->region_count(), kDepth * kDepth);
}

TEST(Define, RefusesFunctionsThatExpandWithoutBound) {
  const auto chain = [](int depth, std::string_view second_call) {
    std::string text = "function F0(a) { return a }\n";
    for (int i = 1; i <= depth; ++i) {
      text += fmt::format("function F{}(a) {{ b = F{}(a); c = {}(b); return c }}\n", i, i - 1,
                          second_call.empty() ? fmt::format("F{}", i - 1) : second_call);
    }
    return text + fmt::format("input x f32[1]; y = F{}(x); return y", depth);
  };
  expect_faults({chain(80, "").c_str(), {Kind::LimitExceeded}, {"expand"}});
  expect_faults({chain(5000, "Neg").c_str(), {Kind::LimitExceeded}, {"nest"}});
}

TEST(Define, SortsALongReversedChainOnAnOrdinaryStack) {
  constexpr int kLength = 100'000;
  onnx::Model model = parse_model_text(fmt::format("input v0 f32[n]; return v{}", kLength));
  for (int i = kLength; i > 0; --i) {
    model.graph.nodes.push_back({.op_type = "Sin",
                                 .inputs = {fmt::format("v{}", i - 1)},
                                 .outputs = {fmt::format("v{}", i)}});
  }
  EXPECT_EQ(count_live(*import_model(model, {}), Op::Unary), kLength);
}

TEST(Registry, HasEachOperatorOnceInAKnownDomain) {
  for (const Operator& row : supported_operators()) {
    EXPECT_EQ(find_operator(row.domain, row.name), &row) << row.name;
    EXPECT_LE(row.first_opset, newest_opset(row.domain).value_or(0)) << row.name;
  }
}

}  // namespace
}  // namespace onnxc::frontend
