// Whole graphs: symbols, guards, control flow, containers, and the life of values.
#include <gtest/gtest.h>

#include "ir/builder.h"
#include "ir/evaluator/evaluate.h"
#include "ir/library/library.h"
#include "unit/ir/evaluator/literals.h"

namespace onnxc::inline ir {
namespace {

std::vector<RuntimeValue> run(const std::string& text, const Literals& inputs) {
  return Evaluator(*parse_graph(text)).run(literals(inputs));
}

void expect_run(const std::string& text, const Literals& inputs, const Literals& expected) {
  EXPECT_EQ(show(run(text, inputs)), show(literals(expected)));
}

TEST(Evaluator, BranchesDifferInRank) {
  const std::string text = R"(
    c = input bool[]; x = input f32[n,1]
    (y) = if c { flat = reshape x [n]; return flat } { return x }
    return y)";
  expect_run(text, {"bool[] 1", "f32[2,1] [1,2]"}, {"f32[2] [1,2]"});
  expect_run(text, {"bool[] 0", "f32[2,1] [1,2]"}, {"f32[2,1] [1,2]"});
}

TEST(Evaluator, CompositeIsItsBody) {
  const std::string text = R"(
    x = input f32[n]; slope = constant f32[1] 0.5; zero = constant f32[1] 0
    y = composite x slope leaky_relu [] {
      a = input f32[n]; s = input f32[1]
      below = less a zero; scaled = multiply a s; r = select below scaled a
      return r
    }
    return y)";
  expect_run(text, {"f32[3] [-4,0,2]"}, {"f32[3] [-2,0,2]"});
}

const std::string kDoubling = R"(
  iterations = input i64[]; x = input f32[n]; yes = constant bool[] 1
  (y, sizes) = loop iterations yes x {
    iteration = input i64[]; v = input f32[k]
    twice = concat v v 0; size = dims_as_value [k] : i64[1]
    return yes, twice, size
  }
  total = reduce y add [0]
  return y, total, sizes)";

TEST(Evaluator, LoopValueGrows) {
  expect_run(kDoubling, {"i64[] 2", "f32[2] [1,2]"},
             {"f32[8] [1,2,1,2,1,2,1,2]", "f32[1] [12]", "i64[2,1] [2,4]"});
}

TEST(Evaluator, LoopWithNoIterations) {
  expect_run(kDoubling, {"i64[] -1", "f32[2] [1,2]"},
             {"f32[2] [1,2]", "f32[1] [3]", "i64[0,1] []"});
}

TEST(Evaluator, StackedShapesMustAgree) {
  const std::string text = R"(
    iterations = input i64[]; x = input f32[n,m]; yes = constant bool[] 1
    (y, all) = loop iterations yes x {
      iteration = input i64[]; v = input f32[k,m]; twice = concat v v 0
      return yes, twice, v
    }
    return all)";
  expect_run(text, {"i64[] 0", "f32[1,3] 0"}, {"f32[0,0,3] []"});
  expect_run(text, {"i64[] 1", "f32[1,3] 0"}, {"f32[1,1,3] 0"});
  EXPECT_EQ(show(failure_of([&] { run(text, {"i64[] 2", "f32[1,3] 0"}); })),
            "shape-mismatch: cannot stack tensors that differ: number 0 is f32[1,3], and number 1 "
            "is f32[2,3]");
}

TEST(Evaluator, LoopStopsAndKeepsOuterValuesForEveryIteration) {
  expect_run(R"(
    x = input f32[]; limit = constant i64[] 100; yes = constant bool[] 1; step = negate x
    (y) = loop limit yes x {
      iteration = input i64[]; v = input f32[]; last = constant i64[] 3; more = less iteration last
      (next) = if more { sum = add v step; return sum } { product = multiply v step; return product }
      return more, next
    }
    return y, y, x)",
             {"f32[] 2"}, {"f32[] 8", "f32[] 8", "f32[] 2"});
}

TEST(Evaluator, NonZeroBindsASymbol) {
  const std::string text = R"(
    x = input f32[n]; t = library_call x "nonzero" []; found = result t 0 : i64[1,k]
    at = reshape found [k]; kept = gather x at [-1] [k]
    return kept)";
  expect_run(text, {"f32[4] [0,5,0,7]"}, {"f32[2] [5,7]"});
  expect_run(text, {"f32[2] [0,0]"}, {"f32[0] []"});
}

// Builds what PyTorch exports for a list that a loop appends to.
TEST(Evaluator, SequenceGrowsInALoop) {
  Graph graph;
  const Value iterations = input(graph, "iterations", {DType::I64});
  const Value yes = scalar(graph, DType::Bool, 1);
  const Value empty =
      call_library(graph, "sequence_empty", {}, {attribute("dtype", DType::I64)})[0];
  const RegionId body = graph.add_region([&] {
    const Value iteration = input(graph, "iteration", {DType::I64});
    const Value list =
        input(graph, "list", {.dtype = DType::I64, .containers = {Container::Sequence}});
    return std::vector{yes, call_library(graph, "sequence_insert", {{list, iteration}})[0]};
  });
  const std::vector<Value> joined =
      call_library(graph, "concat_from_sequence", while_loop(iterations, yes, {{empty}}, body),
                   {attribute("axis", 0), attribute("new_axis", 1)});
  ASSERT_EQ(joined[0].rank(), 1);
  graph.set_results({{reduce(Combiner::Add, joined[0], {0})}});
  // So many that copying the sequence on each iteration would take minutes.
  EXPECT_EQ(show(Evaluator(graph).run(literals({"i64[] 100000"}))), "(i64[1] 4999950000)");
}

TEST(Evaluator, Strings) {
  expect_run(R"(
    x = input string[n]; k = input i32[n]; digits = cast k string
    t = library_call x digits "string_concat" []; joined = result t 0 : string[n]
    y = slice joined [n-1] [-1] [n]
    return y)",
             {R"(string[2] ["a","b"])", "i32[2] [1,22]"}, {R"(string[2] ["b22","a1"])"});
}

TEST(Evaluator, FourBitIntegersStayPacked) {
  const std::vector<RuntimeValue> results = run(R"(
    x = input i4[3,3]; t = transpose x [1,0]; row = slice t [1,0] [1,1] [1,3]
    both = concat row row 1; y = cast both f32
    return both, y)",
                                                {"i4[3,3] [0,-8,0,0,7,0,0,-1,0]"});
  EXPECT_EQ(show(results), "(i4[1,6] -8 7 -1 -8 7 -1)(f32[1,6] -8 7 -1 -8 7 -1)");
  EXPECT_EQ(results[0].tensor().byte_size(), 3);
}

TEST(Evaluator, GuardFailsOnlyInTheBranchThatRuns) {
  const std::string text = R"(
    node 0 "scores" "MatMul" 13
    c = input bool[]; x = input f32[n]
    (y) = if c { guard 2-n shape-mismatch ["inner dimensions differ, "," and 2"] [n] @0; return x } { return x }
    return y)";
  expect_run(text, {"bool[] 0", "f32[3] 0"}, {"f32[3] 0"});
  expect_run(text, {"bool[] 1", "f32[2] 0"}, {"f32[2] 0"});
  const Diagnostic failure = failure_of([&] { run(text, {"bool[] 1", "f32[3] 0"}); });
  EXPECT_EQ(show(failure), "shape-mismatch: inner dimensions differ, 3 and 2");
  EXPECT_EQ(failure.stage, Stage::Run);
  EXPECT_EQ(failure.node.name, "scores");
}

TEST(Evaluator, NamesTheNodeThatAsksForTooMuch) {
  const Diagnostic failure = failure_of([] {
    run(R"(
      node 0 "mean" "ReduceSum" 13
      x = input f32[n,0]; y = reduce x add [1] @0; return y)",
        {"f32[281474976710656,0] []"});
  });
  EXPECT_EQ(failure.kind, Kind::OutOfMemory);
  EXPECT_EQ(failure.node.name, "mean");
}

TEST(Evaluator, RefusesInputsOfOtherTypes) {
  for (const Literals& inputs : {Literals{}, {"i32[2] 0"}, {"f32[3] 0"}, {"f32[2,1] 0"}})
    EXPECT_EQ(failure_of([&] { run("x = input f32[2]; return x", inputs); }).kind, Kind::BadInput);
}

TEST(Evaluator, DropsAValueAfterItsLastUse) {
  const auto graph = parse_graph(R"(
    t = deferred "make" ""; x = result t 0 : f32[]
    u = deferred x "read" ""; y = result u 0 : f32[]
    v = deferred y "later" ""; z = result v 0 : f32[]
    return z)");
  std::weak_ptr<float> made;
  std::vector<bool> alive;
  const Evaluator evaluator(
      *graph, [&](const Deferred& region, std::span<const RuntimeValue>, const RunContext&) {
        const auto element = std::make_shared<float>();
        if (region.model == "make") made = element;
        alive.push_back(!made.expired());
        return std::vector<RuntimeValue>{Tensor::borrow(DType::F32, {}, element.get(), element)};
      });
  evaluator.run({});
  EXPECT_EQ(alive, (std::vector{true, true, false}));
}

std::string constant_of(const std::string& text) {
  const auto graph = parse_graph(text);
  return show(evaluate_constant(*graph, graph->root().results[0]));
}

TEST(EvaluateConstant, NeverBuildsWhatIsOnlySliced) {
  EXPECT_EQ(constant_of(R"(
    i = iota [10000000]; rows = reshape i [10000000,1]; m = less i rows
    t = transpose m [1,0]; y = slice t [500,502] [1,-1] [2,3]; return y)"),
            "bool[2,3] 1 1 0 1 0 0");
  EXPECT_EQ(constant_of(R"(
    c = constant f32[2,1] [1,2]; wide = broadcast c [3,2,1000000000000]; e = negate wide
    y = slice e [0,1,7] [1,1,400000000000] [1,1,3]; return y)"),
            "f32[1,1,3] -2 -2 -2");
}

TEST(EvaluateConstant, RunsLibraryCalls) {
  EXPECT_EQ(constant_of(R"(
    x = constant f32[3] [0,1,1]; t = library_call x "nonzero" []; y = result t 0 : i64[1,k]
    return y)"),
            "i64[1,2] 1 2");
}

}  // namespace
}  // namespace onnxc::inline ir
