#include "frontend/deferred/fallback.h"

#include <gtest/gtest.h>

#include <thread>

#include "frontend/onnx/model.h"
#include "unit/ir/evaluator/literals.h"

namespace onnxc::frontend {
namespace {

// A region of nodes whose inputs have no known shape, and whose output is the last node's.
Deferred region_of(const std::vector<std::pair<std::string, DType>>& inputs,
                   const std::vector<onnx::Node>& nodes) {
  onnx::Model model = {.ir_version = 10, .opsets = {{"", 21}}, .graph = {.nodes = nodes}};
  for (const auto& [name, dtype] : inputs) model.graph.inputs.push_back({name, {.dtype = dtype}});
  model.graph.outputs.push_back({nodes.back().outputs[0]});
  return {onnx::serialize_model(model), "the rank is not known"};
}

onnx::Node node(const std::string& op_type, std::vector<std::string> inputs, std::string output) {
  return {.name = output, .op_type = op_type, .inputs = std::move(inputs), .outputs = {output}};
}

Deferred sum_region() {
  return region_of({{"x", DType::F32}, {"axes", DType::I64}},
                   {node("ReduceSum", {"x", "axes"}, "y")});
}

Deferred unsqueeze_region() {
  return region_of({{"x", DType::F32}, {"axes", DType::I64}},
                   {node("Unsqueeze", {"x", "axes"}, "y")});
}

TEST(DeferredEvaluator, DefinesForEachShapeAndRegion) {
  const RunDeferred run = deferred_evaluator();
  const Deferred flip = region_of({{"x", DType::F32}}, {node("Transpose", {"x"}, "y")});
  const Deferred relu = region_of({{"x", DType::F32}}, {node("Relu", {"x"}, "y")});
  EXPECT_EQ(show(run(flip, literals({"f32[2,2] [1,2,3,4]"}))), "(f32[2,2] 1 3 2 4)");
  EXPECT_EQ(show(run(flip, literals({"f32[2,2] [5,6,7,8]"}))), "(f32[2,2] 5 7 6 8)");
  EXPECT_EQ(show(run(flip, literals({"f32[1,1,2] [1,2]"}))), "(f32[2,1,1] 1 2)");
  EXPECT_EQ(show(run(relu, literals({"f32[2,2] [1,-2,3,4]"}))), "(f32[2,2] 1 0 3 4)");
}

TEST(DeferredEvaluator, DefinesForEachValueOfTheAxes) {
  const RunDeferred run = deferred_evaluator();
  const std::string x = "f32[2,2] [1,2,3,4]";
  EXPECT_EQ(show(run(sum_region(), literals({x, "i64[1] [0]"}))), "(f32[1,2] 4 6)");
  EXPECT_EQ(show(run(sum_region(), literals({x, "i64[1] [1]"}))), "(f32[2,1] 3 7)");
}

TEST(DeferredEvaluator, RemembersNothingThatWasOnlyBorrowed) {
  const RunDeferred run = deferred_evaluator();
  float x = 1;
  const RuntimeValue axes = literal("i64[1] [0]");
  run(unsqueeze_region(), {{Tensor::borrow(DType::F32, {}, &x, nullptr), axes}});
  const std::vector<RuntimeValue> again = run(unsqueeze_region(), {{literal("f32[] 1"), axes}});
  x = 2;
  EXPECT_EQ(show(again), "(f32[1] 1)");
}

TEST(DeferredEvaluator, DefersAgainWhereItsOwnValuesDecideARank) {
  const Deferred region =
      region_of({{"x", DType::F32}, {"many", DType::I64}},
                {node("ReduceMax", {"many"}, "axes"), node("Unsqueeze", {"x", "axes"}, "y")});
  EXPECT_EQ(show(deferred_evaluator()(region, literals({"f32[2] [1,2]", "i64[5000] 1"}))),
            "(f32[2,1] 1 2)");
}

TEST(DeferredEvaluator, RefusesMoreAxesThanAnyRankHas) {
  const Diagnostic failure =
      failure_of([] { deferred_evaluator()(sum_region(), literals({"f32[2,2] 0", "i64[65] 0"})); });
  EXPECT_EQ(failure.kind, Kind::LimitExceeded) << failure.message;
}

TEST(DeferredEvaluator, AFaultInADefinitionIsOneOfTheRun) {
  const Diagnostic failure =
      failure_of([] { deferred_evaluator()(sum_region(), literals({"f32[2] 0", "i64[1] [3]"})); });
  EXPECT_EQ(failure.stage, Stage::Run);
  EXPECT_EQ(failure.node.op_type, "ReduceSum");
}

TEST(DeferredEvaluator, ServesThreadsWithMoreShapesThanItRemembers) {
  const RunDeferred run = deferred_evaluator();
  const Deferred region = sum_region();
  const auto work = [&] {
    for (int size = 1; size <= 200; ++size) {
      EXPECT_EQ(show(run(region, literals({fmt::format("f32[{}] 1", size), "i64[1] [0]"}))),
                fmt::format("(f32[1] {})", size));
    }
  };
  std::thread other(work);
  work();
  other.join();
}

TEST(EvaluatorFallback, RunsTheTextOfAStep) {
  const runtime::EvaluatedStep step =
      evaluator_fallback()({.graph = "x = input f32[n]; y = concat x x 0; return y"});
  EXPECT_EQ(show(step(literals({"f32[2] [1,2]"}))), "(f32[4] 1 2 1 2)");
}

}  // namespace
}  // namespace onnxc::frontend
