#include "tools/debug/bisect.h"

#include <gtest/gtest.h>

#include <random>

#include "codegen/cpu/lower/lowering.h"
#include "ir/text.h"
#include "tools/debug/evaluation.h"
#include "tools/debug/reduce.h"
#include "unit/tools/debug/mutant.h"

namespace onnxc::tools::debug {
namespace {

using Verdict = Finding::Verdict;

class Network {
 public:
  explicit Network(const Extents& shape) {
    const Tensor executable = random(shape, 1);
    model().ir_version = 9;
    model().opsets = {{"", 17}};
    model().graph.inputs = {{"x", type_of(executable).value_or(onnx::ValueType())}};
    test_case_.inputs["x"] = executable;
  }

  std::string add(const std::string& name, const std::string& op, std::vector<std::string> inputs,
                  std::vector<onnx::Attribute> attributes = {}) {
    model().graph.nodes.push_back({.name = name,
                                   .op_type = op,
                                   .inputs = std::move(inputs),
                                   .outputs = {name + ":0"},
                                   .attributes = std::move(attributes)});
    return name + ":0";
  }

  std::string weight(const Extents& shape, double scale) {
    const std::string name = "w" + std::to_string(model().graph.initializers.size());
    model().graph.initializers.push_back({name, random(shape, scale)});
    return name;
  }

  std::string convolve(const std::string& name, const std::string& x, int64_t from, int64_t to) {
    return add(name, "Conv", {x, weight({to, from, 3, 3}, 0.1), weight({to}, 0.1)},
               {{.name = "pads", .type = onnx::Attribute::Type::Ints, .ints = {1, 1, 1, 1}}});
  }

  TestCase finish(const std::string& output) {
    model().graph.outputs = {{output}};
    return test_case_;
  }

 private:
  onnx::Model& model() { return test_case_.model; }

  Tensor random(const Extents& shape, double scale) {
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = std::normal_distribution<double>(0, scale)(engine_);
    return Tensor::of_floats(DType::F32, shape, values);
  }

  TestCase test_case_;
  std::mt19937 engine_{1};  // NOLINT(bugprone-random-generator-seed)
};

TestCase resnet() {
  constexpr int64_t kWidth = 16;
  Network net({1, 3, 12, 12});
  std::string x = net.add("stem/relu", "Relu", {net.convolve("stem/conv", "x", 3, kWidth)});
  for (const std::string block : {"block1/", "block2/", "block3/", "block4/"}) {
    const auto in_block = [&](const char* name) { return block + name; };
    std::string y = net.convolve(in_block("conv1"), x, kWidth, kWidth);
    y = net.convolve(in_block("conv2"), net.add(in_block("relu1"), "Relu", {y}), kWidth, kWidth);
    x = net.add(in_block("relu2"), "Relu", {net.add(in_block("add"), "Add", {y, x})});
  }
  x = net.add("flatten", "Flatten", {net.add("pool", "GlobalAveragePool", {x})});
  return net.finish(net.add("classes", "MatMul", {x, net.weight({kWidth, 10}, 1)}));
}

BisectOptions with_bug_in_kernel(const std::vector<std::string>& names) {
  return {.hooks = bug_in_kernel(names), .run = {.threads = 1}};
}

// Replaces the first `right` in the IR that the pass gives.
BisectOptions with_bug_in_pass(const std::string& pass, const std::string& right,
                               const std::string& wrong) {
  const auto plant = [=](std::string_view name, std::shared_ptr<Graph>& graph) {
    std::string text = print_graph(*graph, {.large_constants = true});
    if (name != pass || text.find(right) == std::string::npos) return;
    const ModelInfo info = graph->info();
    graph = parse_graph(text.replace(text.find(right), right.size(), wrong));
    graph->info().inputs = info.inputs;
    graph->info().outputs = info.outputs;
  };
  return {.hooks = {.after_rewrite = plant}, .run = {.threads = 1}};
}

std::vector<std::string> names_in(const Finding& finding) {
  std::vector<std::string> names;
  names.reserve(finding.nodes.size());
  for (const SourceNode& node : finding.nodes) names.push_back(node.name);
  return names;
}

TEST(Bisect, FindsNothingInASoundResNet) {
  EXPECT_EQ(bisect(resnet(), {.run = {.threads = 1}}).verdict, Verdict::Same);
}

TEST(Bisect, NamesTheFusedKernelThatHasABug) {
  const std::vector<std::vector<std::string>> kernels = {
      {"stem/conv", "stem/relu"},
      {"block3/conv2", "block3/add", "block3/relu2"},
      {"block4/conv1", "block4/relu1"},
  };
  for (const std::vector<std::string>& kernel : kernels) {
    const Finding finding = bisect(resnet(), with_bug_in_kernel(kernel));
    EXPECT_EQ(finding.verdict, Verdict::WrongValues);
    EXPECT_EQ(names_in(finding), kernel);
    EXPECT_EQ(finding.pass, "schedule");
    EXPECT_NE(finding.outputs, "");
  }
}

TEST(Bisect, NamesThePassThatRewritesANodeWrongly) {
  Network net({4, 8});
  std::string x = "x";
  for (int i = 0; i < 20; ++i) x = net.add("n" + std::to_string(i), i == 13 ? "Cos" : "Tanh", {x});
  const TestCase test_case = net.finish(x);
  for (const std::string pass : {"quantise", "simplify"}) {
    const Finding finding = bisect(test_case, with_bug_in_pass(pass, "= cos ", "= sin "));
    EXPECT_EQ(finding.verdict, Verdict::WrongValues);
    EXPECT_EQ(names_in(finding), std::vector<std::string>{"n13"});
    EXPECT_EQ(finding.pass, pass);
  }
}

// Two sums that differ only in rounding, and a step that tells them apart.
TestCase with_ties(const std::string& step) {
  Network net({16, 64});
  const std::string weight = net.weight({64, 64}, 1);
  const std::string scale = net.weight({1}, 1);
  const std::string sum = net.add("sum", "MatMul", {net.add("early", "Mul", {"x", scale}), weight});
  const std::string twin = net.add("twin", "MatMul", {"x", weight});
  const std::string gap = net.add("gap", "Sub", {sum, net.add("late", "Mul", {twin, scale})});
  return net.finish(net.add("step", step, {gap}));
}

TEST(Bisect, AKernelIsNotBlamedForATie) {
  for (const std::string step : {"Sign", "Floor", "Reciprocal"})
    EXPECT_EQ(bisect(with_ties(step), {.run = {.threads = 1}}).verdict, Verdict::Rounding) << step;
}

TEST(Bisect, TiesDoNotHideABug) {
  const BisectOptions in_kernel = {
      .hooks = bug_in_kernel({"step"}, codegen::loop::Opcode::Floor, codegen::loop::Opcode::Ceil),
      .run = {.threads = 1}};
  Finding finding = bisect(with_ties("Floor"), in_kernel);
  EXPECT_EQ(finding.verdict, Verdict::WrongValues);
  EXPECT_EQ(finding.pass, "schedule");
  finding = bisect(with_ties("Floor"), with_bug_in_pass("simplify", "= floor ", "= ceil "));
  EXPECT_EQ(names_in(finding), std::vector<std::string>{"step"});
  EXPECT_EQ(finding.pass, "simplify");
}

TEST(Bisect, AFailureOfTheProgramAloneIsADifference) {
  const auto fail_at_pooling = [](plan::Plan& plan, opt::CodeGenerator& /*generator*/) {
    for (const plan::Node& node : plan.nodes) ONNXC_CHECK(node.source.name != "pool");
  };
  const Finding finding = bisect(resnet(), {.hooks = {.after_lowering = fail_at_pooling}});
  EXPECT_EQ(finding.verdict, Verdict::ProgramFails);
  EXPECT_EQ(names_in(finding), std::vector<std::string>{"pool"});
  EXPECT_EQ(finding.pass, "schedule");
}

Computed compute(const TestCase& part) {
  return {true, by_name(part, evaluate(*frontend::import_model(part.model, {}), part.inputs))};
}

TEST(Reduce, WorksOnlyAroundTheSuspects) {
  Network net({4});
  std::string x = "x";
  for (int i = 0; i < 2000; ++i) x = net.add("n" + std::to_string(i), "Sin", {x});
  int tries = 0;
  size_t values = 0;
  // It takes a neighbour, and an input of any size.
  const auto fails = [&](const TestCase& part) {
    ++tries;
    return Cutter(part).nodes_named({"n998", "n1000"}).size() == 2 &&
           !part.model.graph.inputs.front().type.shape.value().front().value;
  };
  const auto count = [&](const TestCase& part) {
    values += part.model.graph.outputs.size();
    return compute(part);
  };
  const TestCase small =
      reduce(net.finish(x), {.fails_alike = fails, .compute = count, .suspects = {"n1000"}});
  EXPECT_EQ(small.model.graph.nodes.size(), 2);
  EXPECT_LT(tries, 30);
  EXPECT_LT(values, 100);
}

TEST(Reduce, KeepsAllTheNodesOfABugThatNeedsFusion) {
  const BisectOptions buggy = with_bug_in_kernel({"block2/conv2", "block2/add", "block2/relu2"});
  const TestCase small = reduce(
      resnet(), {.fails_alike = [&](const TestCase& part) { return bisect(part, buggy).differs(); },
                 .compute = compute});
  EXPECT_EQ(small.model.graph.nodes.size(), 3);
  EXPECT_EQ(small.model.graph.initializers.size(), 2);
  EXPECT_EQ(small.inputs.size(), 2);
}

}  // namespace
}  // namespace onnxc::tools::debug
