#include "frontend/deferred/fallback.h"

#include <gtest/gtest.h>

#include <thread>

#include "frontend/onnx/model.h"
#include "unit/ir/evaluator/literals.h"

namespace onnxc::frontend {
namespace {

auto evaluator() {
  return [run = deferred_evaluator()](const Deferred& subgraph,
                                      std::span<const RuntimeValue> operands) {
    return run(subgraph, operands, {});
  };
}

// A subgraph of nodes whose inputs have no known shape, and whose output is the last node's.
Deferred subgraph_of(const std::vector<std::pair<std::string, DType>>& inputs,
                     const std::vector<onnx::Node>& nodes) {
  onnx::Model model = {.ir_version = 10, .opsets = {{"", 21}}, .graph = {.nodes = nodes}};
  for (const auto& [name, dtype] : inputs) model.graph.inputs.push_back({name, {.dtype = dtype}});
  model.graph.outputs.push_back({nodes.back().outputs[0]});
  return {onnx::serialize_model(model), "the rank is not known"};
}

onnx::Node node(const std::string& op_type, std::vector<std::string> inputs, std::string output) {
  return {.name = output, .op_type = op_type, .inputs = std::move(inputs), .outputs = {output}};
}

Deferred sum_subgraph() {
  return subgraph_of({{"x", DType::F32}, {"axes", DType::I64}},
                     {node("ReduceSum", {"x", "axes"}, "y")});
}

Deferred unsqueeze_subgraph() {
  return subgraph_of({{"x", DType::F32}, {"axes", DType::I64}},
                     {node("Unsqueeze", {"x", "axes"}, "y")});
}

TEST(DeferredEvaluator, ImportsForEachShapeAndSubgraph) {
  const auto run = evaluator();
  const Deferred flip = subgraph_of({{"x", DType::F32}}, {node("Transpose", {"x"}, "y")});
  const Deferred relu = subgraph_of({{"x", DType::F32}}, {node("Relu", {"x"}, "y")});
  EXPECT_EQ(show(run(flip, literals({"f32[2,2] [1,2,3,4]"}))), "(f32[2,2] 1 3 2 4)");
  EXPECT_EQ(show(run(flip, literals({"f32[2,2] [5,6,7,8]"}))), "(f32[2,2] 5 7 6 8)");
  EXPECT_EQ(show(run(flip, literals({"f32[1,1,2] [1,2]"}))), "(f32[2,1,1] 1 2)");
  EXPECT_EQ(show(run(relu, literals({"f32[2,2] [1,-2,3,4]"}))), "(f32[2,2] 1 0 3 4)");
}

TEST(DeferredEvaluator, ImportsForEachValueOfTheAxes) {
  const auto run = evaluator();
  const std::string x = "f32[2,2] [1,2,3,4]";
  EXPECT_EQ(show(run(sum_subgraph(), literals({x, "i64[1] [0]"}))), "(f32[1,2] 4 6)");
  EXPECT_EQ(show(run(sum_subgraph(), literals({x, "i64[1] [1]"}))), "(f32[2,1] 3 7)");
}

TEST(DeferredEvaluator, RemembersNothingThatWasOnlyBorrowed) {
  const auto run = evaluator();
  float x = 1;
  const RuntimeValue axes = literal("i64[1] [0]");
  run(unsqueeze_subgraph(), {{Tensor::borrow(DType::F32, {}, &x, nullptr), axes}});
  const std::vector<RuntimeValue> again = run(unsqueeze_subgraph(), {{literal("f32[] 1"), axes}});
  x = 2;
  EXPECT_EQ(show(again), "(f32[1] 1)");
}

TEST(DeferredEvaluator, DefersAgainWhereItsOwnValuesDecideARank) {
  const Deferred subgraph =
      subgraph_of({{"x", DType::F32}, {"many", DType::I64}},
                  {node("ReduceMax", {"many"}, "axes"), node("Unsqueeze", {"x", "axes"}, "y")});
  EXPECT_EQ(show(evaluator()(subgraph, literals({"f32[2] [1,2]", "i64[5000] 1"}))),
            "(f32[2,1] 1 2)");
}

TEST(DeferredEvaluator, RefusesMoreAxesThanAnyRankHas) {
  const Diagnostic failure =
      failure_of([] { evaluator()(sum_subgraph(), literals({"f32[2,2] 0", "i64[65] 0"})); });
  EXPECT_EQ(failure.kind, Kind::LimitExceeded) << failure.message;
}

TEST(DeferredEvaluator, AnErrorInAnImportIsOneOfTheRun) {
  const Diagnostic failure =
      failure_of([] { evaluator()(sum_subgraph(), literals({"f32[2] 0", "i64[1] [3]"})); });
  EXPECT_EQ(failure.stage, Stage::Run);
  EXPECT_EQ(failure.node.op_type, "ReduceSum");
}

TEST(DeferredEvaluator, ServesThreadsWithMoreShapesThanItRemembers) {
  const auto run = evaluator();
  const Deferred subgraph = sum_subgraph();
  const auto work = [&] {
    for (int size = 1; size <= 200; ++size) {
      EXPECT_EQ(show(run(subgraph, literals({fmt::format("f32[{}] 1", size), "i64[1] [0]"}))),
                fmt::format("(f32[1] {})", size));
    }
  };
  std::thread other(work);
  work();
  other.join();
}

TEST(EvaluatorFallback, RunsTheTextOfAStep) {
  const runtime::StepFunction step =
      evaluator_fallback().evaluate({.graph = "x = input f32[n]; y = concat x x 0; return y"});
  EXPECT_EQ(show(step(literals({"f32[2] [1,2]"}), {})), "(f32[4] 1 2 1 2)");
}

TEST(EvaluatorFallback, CallsTheLibraryKernelOfAStep) {
  const runtime::Fallback fallback = evaluator_fallback();
  const runtime::StepFunction split = fallback.call_library(
      {"split_strings", {{"delimiter", {}, {"-"}}, {"max_splits", {1}}}, {{}}});
  EXPECT_EQ(split(literals({R"(string[1] "a-b-c")"}), {})[0].tensor(),
            Tensor::of_strings({1, 2}, {"a", "b-c"}));
  EXPECT_EQ(failure_of([&] { fallback.call_library({"split_strings"}); }).kind, Kind::InvalidGraph);
  EXPECT_EQ(failure_of([&] { fallback.call_library({"splat"}); }).kind, Kind::UnsupportedOperator);
}

}  // namespace
}  // namespace onnxc::frontend
