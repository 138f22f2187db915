#include "debug/bisect.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "debug/evaluation.h"
#include "debug/reduce.h"
#include "ir/text.h"
#include "schedule/schedule.h"

namespace onnxc::debug {
namespace {

using Verdict = Finding::Verdict;

class Network {
 public:
  explicit Network(const Extents& shape) {
    const Tensor image = random(shape, 1);
    model().ir_version = 9;
    model().opsets = {{"", 17}};
    model().graph.inputs = {{"x", type_of(image).value_or(onnx::ValueType())}};
    specimen_.inputs["x"] = image;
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

  Specimen finish(const std::string& output) {
    model().graph.outputs = {{output}};
    return specimen_;
  }

 private:
  onnx::Model& model() { return specimen_.model; }

  Tensor random(const Extents& shape, double scale) {
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = std::normal_distribution<double>(0, scale)(engine_);
    return Tensor::of_floats(DType::F32, shape, values);
  }

  Specimen specimen_;
  std::mt19937 engine_{1};  // NOLINT(bugprone-random-generator-seed)
};

Specimen resnet() {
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

// Makes a min of the Relu in the kernel that has all of these nodes. Any other kernel stays right,
// so the fault is gone as soon as a value between them becomes an output.
BisectOptions with_fault_in_kernel(const std::vector<std::string>& names) {
  const auto plant = [names](Schedule& schedule) {
    plan::Plan& plan = schedule.image.plan;
    for (plan::Step& step : plan.regions.front().steps) {
      const auto is_named = [&](plan::NodeId node) {
        return std::count(names.begin(), names.end(), plan.nodes[node].source.name) != 0;
      };
      auto* call = std::get_if<plan::CallKernel>(&step.action);
      if (call == nullptr ||
          std::count_if(step.nodes.begin(), step.nodes.end(), is_named) != std::ssize(names))
        continue;
      loop::Function function = schedule.functions[call->kernel];
      for (loop::Instruction& instruction : function.instructions)
        if (instruction.opcode == loop::Opcode::Max && is_float(instruction.type.scalar))
          instruction.opcode = loop::Opcode::Min;
      plan.kernels.push_back(plan.kernels[call->kernel]);
      call->kernel = static_cast<int32_t>(schedule.functions.size());
      schedule.functions.push_back(std::move(function));
    }
  };
  return {.hooks = {.after_schedule = plant}, .threads = 1};
}

// Replaces the first `right` in the IR that the pass gives.
BisectOptions with_fault_in_pass(const std::string& pass, const std::string& right,
                                 const std::string& wrong) {
  const auto plant = [=](std::string_view name, std::shared_ptr<Graph>& graph) {
    std::string text = print_graph(*graph, {.large_constants = true});
    if (name != pass || text.find(right) == std::string::npos) return;
    const ModelInfo info = graph->info();
    graph = parse_graph(text.replace(text.find(right), right.size(), wrong));
    graph->info().inputs = info.inputs;
    graph->info().outputs = info.outputs;
  };
  return {.hooks = {.after_pass = plant}, .threads = 1};
}

std::vector<std::string> names_in(const Finding& finding) {
  std::vector<std::string> names;
  names.reserve(finding.nodes.size());
  for (const SourceNode& node : finding.nodes) names.push_back(node.name);
  return names;
}

TEST(Bisect, FindsNothingInASoundResNet) {
  EXPECT_EQ(bisect(resnet(), {.threads = 1}).verdict, Verdict::Same);
}

TEST(Bisect, NamesTheFusedKernelThatHasAFault) {
  const std::vector<std::vector<std::string>> kernels = {
      {"stem/conv", "stem/relu"},
      {"block3/conv2", "block3/add", "block3/relu2"},
      {"block4/conv1", "block4/relu1"},
  };
  for (const std::vector<std::string>& kernel : kernels) {
    const Finding finding = bisect(resnet(), with_fault_in_kernel(kernel));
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
  const Specimen specimen = net.finish(x);
  for (const std::string pass : {"quantise", "simplify"}) {
    const Finding finding = bisect(specimen, with_fault_in_pass(pass, "= cos ", "= sin "));
    EXPECT_EQ(finding.verdict, Verdict::WrongValues);
    EXPECT_EQ(names_in(finding), std::vector<std::string>{"n13"});
    EXPECT_EQ(finding.pass, pass);
  }
}

TEST(Bisect, AFailureOfTheProgramAloneIsADifference) {
  const auto fail_at_pooling = [](Schedule& schedule) {
    for (const plan::Node& node : schedule.image.plan.nodes)
      ONNXC_CHECK(node.source.name != "pool");
  };
  const Finding finding = bisect(resnet(), {.hooks = {.after_schedule = fail_at_pooling}});
  EXPECT_EQ(finding.verdict, Verdict::ProgramFails);
  EXPECT_EQ(names_in(finding), std::vector<std::string>{"pool"});
  EXPECT_EQ(finding.pass, "schedule");
}

TEST(Reduce, KeepsAllTheNodesOfAFaultThatNeedsFusion) {
  const BisectOptions faulty = with_fault_in_kernel({"block2/conv2", "block2/add", "block2/relu2"});
  const auto compute = [](const Specimen& part) {
    const std::vector<Datum> outputs = evaluate(*define_operators(part.model, {}), part.inputs);
    Computed computed = {.succeeded = true};
    for (size_t i = 0; i < outputs.size(); ++i)
      computed.values[part.model.graph.outputs[i].name] = outputs[i];
    return computed;
  };
  const Specimen small =
      reduce(resnet(),
             {.fails_alike = [&](const Specimen& part) { return bisect(part, faulty).differs(); },
              .compute = compute});
  EXPECT_EQ(small.model.graph.nodes.size(), 3);
  EXPECT_EQ(small.model.graph.initializers.size(), 2);
  EXPECT_EQ(small.inputs.size(), 2);
}

}  // namespace
}  // namespace onnxc::debug
