#include "tools/debug/bisect.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "api/session/device.h"
#include "base/tensor/compare.h"
#include "tools/debug/cutter.h"
#include "tools/debug/evaluation.h"
#include "tools/debug/kernel_check.h"
#include "tools/debug/range_search.h"
#include "tools/inputs/graph_analysis.h"

namespace onnxc::tools::debug {
namespace {

using Verdict = Finding::Verdict;

constexpr const char* kKernelPass = "schedule";  // It fuses, lays out and generates.

constexpr double kF16Tolerance = 1e-2;
constexpr double kBf16Tolerance = 5e-2;

// What the coarsest floats in the model need.
double default_tolerance(const onnx::Model& model, const api::CompileOptions& options) {
  const Precision precision = options.precision;
  // TF32 has the digits of f16.
  double tolerance = precision == Precision::F32    ? kF32Tolerance
                     : precision == Precision::Bf16 ? kBf16Tolerance
                                                    : kF16Tolerance;
  const auto allow_for = [&](std::optional<DType> dtype) {
    if (dtype == DType::F16) tolerance = std::max(tolerance, kF16Tolerance);
    if (dtype == DType::BF16) tolerance = kBf16Tolerance;
  };
  const onnx::Graph& graph = model.graph;
  for (const onnx::ValueInfo& input : graph.inputs) allow_for(input.type.dtype);
  for (const onnx::NamedTensor& weight : graph.initializers) allow_for(weight.tensor.dtype());
  for (const onnx::Node& node : graph.nodes) {
    for (const onnx::Attribute& attribute : node.attributes)
      if (node.op_type == "Cast" && attribute.name == "to" && !attribute.ints.empty())
        allow_for(dtype_from_onnx(attribute.ints.front()));
  }
  return tolerance;
}

// The evaluator draws once, and both sides get those numbers as inputs.
TestCase with_fixed_draws(TestCase test_case) {
  onnx::Graph& graph = test_case.model.graph;
  onnx::Model drawing = test_case.model;
  drawing.graph.outputs.clear();
  std::erase_if(graph.nodes, [&](const onnx::Node& node) {
    if (!draws(node, drawing.graph)) return false;
    for (const std::string& name : node.outputs)
      if (!name.empty()) drawing.graph.outputs.push_back({name});
    return true;
  });
  if (drawing.graph.outputs.empty()) return test_case;
  const std::vector<RuntimeValue> drawn =
      evaluate(*frontend::import_model(drawing, {}), test_case.inputs);
  for (size_t i = 0; i < drawn.size(); ++i) {
    const std::string& name = drawing.graph.outputs[i].name;
    graph.inputs.push_back({name, type_of(drawn[i]).value_or(onnx::ValueType())});
    test_case.inputs[name] = drawn[i];
  }
  return test_case;
}

class Bisector {
 public:
  Bisector(const TestCase& whole, BisectOptions options)
      : whole_(whole),
        cutter_(whole),
        options_(std::move(options)),
        tolerance_(options_.tolerance.value_or(default_tolerance(whole.model, options_.compile))) {
    // A card that cannot be used is an error here, and no finding about the program.
    options_.compile = api::for_this_machine({options_.run, options_.compile}).compile;
    options_.compile.import = {};
  }

  Finding run() {
    std::optional<KernelCheck> kernels;
    options_.hooks.note_places = true;
    const Outcome program = try_run([&] {
      return kernels.emplace(api::compile(whole_.model, options_.compile, options_.hooks))
          .run(whole_.inputs, options_.run);
    });
    options_.compile.dump_folder.clear();
    options_.compile.progress = {};
    const Outcome reference = run_reference(whole_);
    if (program.failed() && reference.failed()) std::rethrow_exception(program.failure);
    if (reference.failed()) return explain_reference_failure(reference);

    const std::string outputs = differences(whole_, program, by_name(whole_, reference.outputs));
    // A wrong kernel comes first even where it only makes a later step fail.
    if (auto wrong =
            kernels ? kernels->first_wrong_kernel(whole_.inputs, tolerance_) : std::nullopt) {
      return {Verdict::WrongValues,
              std::move(wrong->nodes),
              kKernelPass,
              wrong->kernel,
              wrong->detail,
              outputs,
              tolerance_};
    }
    kernels.reset();
    if (program.failed()) return explain_program_failure(program);
    Finding finding = outputs.empty() ? Finding() : find_wrong_rewrite();
    if (!finding.differs()) check_for_numbers(program, finding);
    finding.outputs = outputs;
    finding.tolerance = tolerance_;
    return finding;
  }

 private:
  Outcome run_reference(const TestCase& test_case) const {
    const Outcome outcome = try_run([&] {
      const Reference& reference = options_.reference;
      if (reference.onnx_runtime) return run_in_onnx_runtime(test_case, reference.python);
      return evaluate(*as_defined(test_case.model, options_.compile.target), test_case.inputs);
    });
    throw_if_starved(outcome);
    return outcome;
  }

  // After all passes, but with no kernels.
  Outcome run_rewritten(const TestCase& test_case) const {
    return try_run([&] {
      api::Hooks hooks = options_.hooks;
      hooks.stop_after = api::kLastRewrite;
      return evaluate(*api::compile(test_case.model, options_.compile, hooks).graph,
                      test_case.inputs);
    });
  }

  Outcome run_compiled(const TestCase& test_case) const {
    return try_run([&] {
      return run_program(api::compile(test_case.model, options_.compile, options_.hooks),
                         test_case.inputs, options_.run);
    });
  }

  // Empty if there are none.
  std::string differences(const TestCase& test_case, const Outcome& outcome,
                          const Values& expected) const {
    if (outcome.failed()) return outcome.message;
    return worst_difference(by_name(test_case, outcome.outputs), expected, tolerance_);
  }

  // The first pass that fails, or whose graph gives such an outcome.
  std::string first_pass(const TestCase& test_case,
                         const std::function<bool(const Outcome&)>& shows) const {
    std::string current;
    std::string found;
    api::CompileOptions compile = options_.compile;
    compile.progress = [&](std::string_view pass) { current = pass; };
    const auto examine = [&](std::string_view pass, std::shared_ptr<Graph>& graph) {
      if (options_.hooks.after_rewrite) options_.hooks.after_rewrite(pass, graph);
      if (found.empty() && shows(try_run([&] { return evaluate(*graph, test_case.inputs); })))
        found = pass;
    };
    const Outcome passes = try_run([&] {
      api::compile(test_case.model, compile,
                   {.stop_after = api::kLastRewrite, .after_rewrite = examine});
      return std::vector<RuntimeValue>();
    });
    if (!found.empty()) return found;
    return passes.failed() ? current : kKernelPass;
  }

  // The node that the failure names, or else the last of the shortest start of the model that
  // fails.
  std::vector<SourceNode> failing_node(const Outcome& failure, const Runner& run) const {
    if (!failure.node.op_type.empty()) return {failure.node};
    if (cutter_.size() == 0) return {};
    const int end = boundary(0, cutter_.size(), [&](int count) {
      return run(cutter_.cut(node_range(0, count), {}).test_case).failed();
    });
    return {cutter_.source(end - 1)};
  }

  Finding explain_reference_failure(const Outcome& reference) const {
    return {
        .verdict = Verdict::ReferenceFails,
        .nodes = failing_node(reference, [&](const TestCase& part) { return run_reference(part); }),
        .pass = first_pass(whole_, [](const Outcome& outcome) { return !outcome.failed(); }),
        .detail = reference.message,
        .tolerance = tolerance_};
  }

  Finding explain_program_failure(const Outcome& program) const {
    return {
        .verdict = Verdict::ProgramFails,
        .nodes = failing_node(program, [&](const TestCase& part) { return run_compiled(part); }),
        .pass = first_pass(whole_, [](const Outcome& outcome) { return outcome.failed(); }),
        .detail = program.message,
        .tolerance = tolerance_};
  }

  Finding find_wrong_rewrite() const {
    const TestCase exposed = cutter_.exposed(node_range(0, cutter_.size())).test_case;
    const Outcome reference = run_reference(exposed);
    if (reference.failed()) std::rethrow_exception(reference.failure);
    const RangeSearch search = {
        .expected = by_name(exposed, reference.outputs),
        .compiled = [&](const TestCase& part) { return run_compiled(part); },
        .rewritten = [&](const TestCase& part) { return run_rewritten(part); },
        .tolerance = tolerance_,
        .target = options_.compile.target};
    const std::optional<WrongRange> wrong = find_wrong_range(cutter_, search);
    if (!wrong) return {.verdict = Verdict::Rounding};
    const TestCase& part = wrong->test_case;
    const auto shows = [&](const Outcome& outcome) {
      return !differences(part, outcome, search.expected).empty();
    };
    return {.verdict = Verdict::WrongValues,
            .nodes = {cutter_.source(wrong->node)},
            .pass = first_pass(part, shows),
            .detail = differences(part, run_rewritten(part), search.expected)};
  }

  // Agreeing on NaN proves nothing.
  void check_for_numbers(const Outcome& program, Finding& finding) const {
    for (const auto& [name, value] : by_name(whole_, program.outputs)) {
      const ElementCounts counts = count_non_finite(value);
      if (counts.has_no_number()) {
        finding.verdict = Verdict::OnlyNan;
        finding.detail = fmt::format("'{}' has NaN and no number", name);
        return;
      }
      if (counts.is_mostly_nan())
        finding.detail = fmt::format("'{}' is mostly NaN, which proves little", name);
      if (counts.elements == 0 && finding.detail.empty())
        finding.detail = fmt::format("'{}' is empty, which proves little", name);
    }
  }

  const TestCase& whole_;
  Cutter cutter_;
  BisectOptions options_;
  double tolerance_;
};

}  // namespace

void check_precision(const api::CompileOptions& options) {
  if (!has_integer_weights(options.precision) && options.precision_file.empty()) return;
  throw Error({.kind = Kind::BadArgument,
               .message = "a reference does not round as an integer precision or a map does",
               .advice = "Write the model with `onnxc compile --precision ... --emit onnx`, and "
                         "give that file instead."});
}

Finding bisect(const TestCase& test_case, const BisectOptions& options) {
  check_precision(options.compile);
  const TestCase fixed = with_fixed_draws(test_case);
  return Bisector(fixed, options).run();
}

}  // namespace onnxc::tools::debug
