#include "ir/walk.h"

#include <gtest/gtest.h>

#include "ir/text.h"
#include "ir/verify.h"

namespace onnxc::inline ir {
namespace {

// Each statement below but `return`, `symbol` and `node` is one primitive, numbered from 0. An If
// or a Loop comes after the primitives of its regions.

TEST(RunOrder, KeepsWhatRunsAndHoistsGuards) {
  const std::pair<const char*, std::vector<std::vector<ValueId>>> cases[] = {
      // Dead work goes, unused inputs stay, and guards run first and in their order.
      {"x = input f32[n]; u = input f32[m]; d = abs x; y = exp x; require m >= 2; require n >= 2;"
       "return y",
       {{0, 1, 4, 5, 3}}},
      // A guard keeps the binder of its symbol alive, and waits for all Results.
      {"x = input f32[4]; t = library_call x \"f\" []; a = result t 0 : f32[k];"
       "b = result t 1 : f32[4]; c = result t 2 : f32[j]; y = exp b; require k >= 1; return y",
       {{0, 1, 2, 3, 6, 5}}},
      // It does not wait for a symbol that only its message shows.
      {"x = input f32[n]; t = library_call x \"f\" []; a = result t 0 : f32[k];"
       "guard n-1 bad-input [\"\",\"\"] [k]; return x",
       {{0, 3, 1, 2}}},
      // A type keeps a binder alive.
      {"s = input i64[]; v = value_as_dim s : i64[] binds [k:value]; y = iota : i64[k]; return y",
       {{0, 1, 2}}},
      // A dead If takes its guards with it.
      {"c = input bool[]; x = input f32[n]; t = if c { require n >= 2; return x } { return x };"
       "r = result t 0 : f32[n]; return x",
       {{0, 1}, {}, {}}},
      // A loop uses what its body does, and a guard on outer symbols runs at the body's start.
      {"s = input i64[]; c = input bool[]; v = value_as_dim s : i64[] binds [k:value]; o = not c;"
       "t = loop s c { i = input i64[]; j = abs i; require k >= 0; return o, j };"
       "r = result t 0 : i64[iterations]; return r",
       {{0, 1, 2, 3, 7, 8}, {4, 6, 5}}},
  };
  for (const auto& [text, order] : cases) EXPECT_EQ(run_order(*parse_graph(text)), order) << text;
}

TEST(Excerpt, TakesSymbolsAndOperandsFromOutside) {
  const auto graph = parse_graph(R"(
      symbol unused; symbol n [1,9]; node 0 "a" "Abs" 1; node 1 "b" "NonZero" 9
      u = input f32[unused]; x = input f32[n,300]; a = abs x @0
      small = constant f32[1,1] 2; large = constant f32[1,300] 3
      b = add a small; c = add b large; t = library_call c "f" [] @1; r = result t 0 : i64[2,k]
      return r)");
  const Excerpt part = excerpt(*graph, std::vector{4, 5, 6, 7, 8}, std::vector{8});
  EXPECT_EQ(part.symbols, std::vector{1});
  EXPECT_EQ(part.operands, (std::vector{2, 4}));
  verify(*part.graph);
  EXPECT_EQ(part.graph->info().nodes.size(), 1);
  EXPECT_EQ(print_graph(*part.graph), R"(symbol n [1,9]
symbol k
v0 = input "n" i64[] binds [n:value]
v1 = input "operand0" f32[n,300]
v2 = input "operand1" f32[1,300]
v3 = constant f32[1,1] [2]
v4 = add v1 v3 : f32[n,300]
v5 = add v4 v2 : f32[n,300]
node 0 "b" "NonZero" 9
v6 = library_call v5 "f" [] true @0
v7 = result v6 0 : i64[2,k] binds [k:1]
return v7
)");
}

TEST(Excerpt, OfAWholeGraphKeepsItsInputsAndLiftsWeightsOutOfRegions) {
  const auto graph = parse_graph(R"(
      c = input bool[]; x = input f32[n]; dead = abs x; require n >= 1
      t = if c { w = constant f32[300] 1; unused = exp dead; return w } { return x }
      r = result t 0 : f32[k]; return r)");
  const Excerpt whole = excerpt(*graph, run_order(*graph)[0], graph->root().results);
  EXPECT_TRUE(whole.symbols.empty());
  EXPECT_EQ(whole.operands, (std::vector{0, 1, 4}));
  verify(*whole.graph);
  EXPECT_EQ(print_graph(*whole.graph), R"(symbol n
symbol k
v0 = input "c" bool[]
v1 = input "x" f32[n] binds [n:0]
v2 = input "operand2" f32[300]
guard n-1 shape-mismatch [""," is less than 1"] [n]
v3 = if v0 {
  return v2
} {
  return v1
}
v4 = result v3 0 : f32[k] binds [k:0]
return v4
)");
}

std::string complaint_about(const std::string& statements) {
  const auto graph = parse_graph(
      "c = input bool[]; x = input f32[2,3]; i = input i64[2,3]; a = input f32[n]; b = input "
      "f32[m];" +
      statements + "; return y");
  try {
    verify(*graph);
  } catch (const InternalError& error) {
    return error.what();
  }
  return "";
}

TEST(Verify, NamesTheBrokenRule) {
  constexpr std::pair<const char*, const char*> kCases[] = {
      {"y = add x i : f32[2,3]",
       "(add f32[2,3] i64[2,3] : f32[2,3]): the operands f32[2,3] and i64[2,3] differ"},
      {"y = add x : f32[2,3]", "needs 2 operands"},
      {"y = exp i : i64[2,3]", "must be floats"},
      {"y = exp x : f32[2,4]", "needs the type f32[2,3]"},
      {"y = add a b : f32[n]", "its own or a plain 1"},
      {"require n == 2; y = exp b : f32[3]; require m == n", "needs the type f32[m]"},
      {"y = reshape x : f32[7]", "they have 6 and 7 elements"},
      {"y = transpose x [0,0] : f32[2,2]", "a permutation"},
      {"y = transpose x [1,0] : f32[2,3]", "needs the type f32[3,2]"},
      {"y = broadcast x : f32[4,3]", "1 or its own"},
      {"y = slice x [0,1] [1,2] : f32[2,2]", "positions within"},
      {"z = constant f32[] 0; y = pad x z [0,2] : f32[2,4]", "room for"},
      {"y = concat x x 1 : f32[2,5]", "needs the type f32[2,6]"},
      {"y = gather x x [0,-1] : f32[2,3]", "must be i32 or i64"},
      {"y = reduce x add [1,0] : f32[1,1]", "sorted axes"},
      {"y = arg_reduce x max 2 : i64[2,3]", "axes within its rank"},
      {"y = matmul x x : f32[2,3]", "equal inner dimensions"},
      {"w = input f32[4,2]; y = convolution x w [] [] [] [] 1 : f32[2,4]", "the filters take 2"},
      {"z = constant f32[1,1] 0; y = quantize x z : i32[2,3]", "a narrow result"},
      {"y = dequantize i i : i64[2,3]", "must be f32 or i32"},
      {"t = transpose x [1,0]; y = matmul x t int8_blocks : f32[2,2]", "whole blocks"},
      {"t = transpose x [1,0]; y = matmul x t int8 : f32[2,2]", "i32 sums"},
      {"y = composite x gelu [] { p = input f32[2,4]; return p } : f32[2,4]", "takes its operands"},
      {"y = composite x gelu [] { p = input f32[2,3]; return p } : f32[3]", "the type f32[2,3]"},
      {"symbol k; y = iota : i64[k]", "its symbols to be bound"},
      {"y = input f32[n] binds [n:0]", "only unbound symbols"},
      {"symbol j; symbol k; z = input f32[k]; y = input f32[j]", "in their order"},
      {"y = library_call x \"f\" []", "a value in scope"},
      {"t = library_call x \"f\" []; e = exp x; r = result t 0 : f32[2,3]; y = add e r",
       "follow its operand directly"},
      {"t = if c { return x } { return i }; y = result t 0 : f32[2,3]",
       "cannot be both i64[2,3] and f32[2,3]"},
      {"t = if x { return x } { return x }; y = result t 0 : f32[2,3]", "a bool scalar"},
  };
  for (const auto& [statements, rule] : kCases) {
    const std::string complaint = complaint_about(statements);
    EXPECT_NE(complaint.find(rule), std::string::npos) << statements << "\n" << complaint;
  }
}

TEST(Graph, RecordsWhatFollowsFromConstantsAlone) {
  constexpr std::pair<const char*, Constness> kCases[] = {
      {"y = exp k", Constness::Constant},
      {"y = iota [100]", Constness::Constant},
      {"y = iota [n]", Constness::Variable},
      {"y = broadcast k [n,2]", Constness::Variable},
      {"y = concat k x 0", Constness::Variable},
      {"t = library_call k \"f\" []; r = result t 0 : f32[2]; y = exp r",
       Constness::ThroughLibraryCall},
      {"t = library_call k \"f\" []; y = result t 0 : f32[?]", Constness::Variable},
      {"t = library_call k \"f\" [] false; y = result t 0 : f32[2]", Constness::Variable},
      {"c = constant bool[] 1; (y) = if c { return x } { return k }", Constness::Variable},
  };
  for (const auto& [statements, constness] : kCases) {
    const auto graph = parse_graph(std::string("x = input f32[n]; k = constant f32[2] [1,2];") +
                                   statements + "; return y");
    EXPECT_EQ(graph->at(graph->root().results[0]).constness, constness) << statements;
  }
}

TEST(Verify, TrustsGuards) {
  EXPECT_EQ(complaint_about("require n == m; y = add a b : f32[n]"), "");
  EXPECT_EQ(
      complaint_about("require 2*n == 3*m; p = concat a a 0; q = concat b b b 0; y = add p q"), "");
}

}  // namespace
}  // namespace onnxc::inline ir
