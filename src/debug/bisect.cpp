#include "debug/bisect.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <utility>

#include "cases/randomness.h"
#include "debug/cutter.h"
#include "debug/difference.h"
#include "debug/evaluation.h"
#include "debug/kernel_check.h"
#include "debug/search.h"

namespace onnxc::debug {
namespace {

using Verdict = Finding::Verdict;

constexpr const char* kKernelPass = "schedule";  // It fuses, lays out and generates.
// Rounding grows from node to node. An error is a fault if it leaps by this factor at one node, or
// if so few nodes make it from the right values.
constexpr double kLeap = 100;
constexpr int kFewNodes = 4;
constexpr double kRareShare = 0.01;

Values by_name(const Specimen& specimen, const std::vector<Datum>& outputs) {
  Values values;
  for (size_t i = 0; i < outputs.size(); ++i)
    values[specimen.model.graph.outputs.at(i).name] = outputs[i];
  return values;
}

// With these, the least rounding makes a large error in a few elements.
bool has_steps(const onnx::Graph& graph) {
  return std::any_of(graph.nodes.begin(), graph.nodes.end(), [](const onnx::Node& node) {
    const std::string& op = node.op_type;
    return op.ends_with("QuantizeLinear") || op.starts_with("QLinear") || op == "Round" ||
           op == "Floor" || op == "Ceil";
  });
}

// The evaluator draws once, and both sides get those numbers as inputs.
Specimen with_fixed_draws(Specimen specimen) {
  onnx::Graph& graph = specimen.model.graph;
  onnx::Model drawing = specimen.model;
  drawing.graph.outputs.clear();
  std::erase_if(graph.nodes, [&](const onnx::Node& node) {
    if (!draws(node, drawing.graph)) return false;
    for (const std::string& name : node.outputs)
      if (!name.empty()) drawing.graph.outputs.push_back({name});
    return true;
  });
  if (drawing.graph.outputs.empty()) return specimen;
  const std::vector<Datum> drawn = evaluate(*define_operators(drawing, {}), specimen.inputs);
  for (size_t i = 0; i < drawn.size(); ++i) {
    const std::string& name = drawing.graph.outputs[i].name;
    graph.inputs.push_back({name, type_of(drawn[i]).value_or(onnx::ValueType())});
    specimen.inputs[name] = drawn[i];
  }
  return specimen;
}

class Bisector {
 public:
  Bisector(const Specimen& whole, BisectOptions options)
      : whole_(whole),
        cutter_(whole),
        options_(std::move(options)),
        tolerance_(
            options_.tolerance.value_or(usual_tolerance(whole.model, options_.compile.precision))) {
    options_.compile.define = {};
  }

  Finding run() {
    std::optional<KernelCheck> kernels;
    const Outcome program = attempt([&] {
      return kernels.emplace(compile_openly(whole_.model, options_.compile, options_.hooks))
          .run(whole_.inputs, options_.threads);
    });
    options_.compile.dump_folder.clear();
    options_.compile.progress = {};
    const Outcome reference = run_reference(whole_);
    if (program.failed() && reference.failed()) std::rethrow_exception(program.failure);
    if (reference.failed()) return explain_reference_failure(reference);

    const std::string outputs =
        differences(whole_, program, by_name(whole_, reference.outputs)).text;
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
    finding.outputs = outputs;
    finding.tolerance = tolerance_;
    return finding;
  }

 private:
  Outcome run_reference(const Specimen& specimen) const {
    return attempt([&] {
      const Reference& reference = options_.reference;
      if (reference.onnx_runtime) return run_in_onnx_runtime(specimen, reference.python);
      return evaluate(*define_operators(specimen.model, {}), specimen.inputs);
    });
  }

  // After all passes, but with no kernels.
  Outcome run_rewritten(const Specimen& specimen) const {
    return attempt([&] {
      return evaluate(*run_passes(specimen.model, options_.compile, options_.hooks),
                      specimen.inputs);
    });
  }

  // That of the output which is furthest off.
  Difference differences(const Specimen& specimen, const Outcome& outcome,
                         const Values& expected) const {
    if (outcome.failed()) return {std::numeric_limits<double>::infinity(), 1, outcome.message};
    Difference worst;
    for (const auto& [name, value] : by_name(specimen, outcome.outputs)) {
      if (!expected.contains(name)) continue;
      Difference difference = compare(value, expected.at(name), tolerance_);
      if (difference) difference.text = fmt::format("'{}': {}", name, difference.text);
      if (difference.error > worst.error) worst = std::move(difference);
    }
    return worst;
  }

  // The first pass that fails, or whose graph gives such an outcome.
  std::string first_pass(const Specimen& specimen,
                         const std::function<bool(const Outcome&)>& shows) const {
    std::string current;
    std::string found;
    CompileOptions compile = options_.compile;
    compile.progress = [&](std::string_view pass) { current = pass; };
    const auto examine = [&](std::string_view pass, std::shared_ptr<Graph>& graph) {
      if (options_.hooks.after_pass) options_.hooks.after_pass(pass, graph);
      if (found.empty() && shows(attempt([&] { return evaluate(*graph, specimen.inputs); })))
        found = pass;
    };
    const Outcome passes = attempt([&] {
      run_passes(specimen.model, compile, {.after_pass = examine});
      return std::vector<Datum>();
    });
    if (!found.empty()) return found;
    return passes.failed() ? current : kKernelPass;
  }

  // The node that the failure names, or else the last of the shortest start of the model that
  // fails.
  std::vector<SourceNode> failing_node(const Outcome& failure,
                                       const std::function<Outcome(const Specimen&)>& run) const {
    if (!failure.node.op_type.empty()) return {failure.node};
    if (cutter_.size() == 0) return {};
    const int end = boundary(0, cutter_.size(), [&](int count) {
      return run(cutter_.cut(node_range(0, count), {}).specimen).failed();
    });
    return {cutter_.source(end - 1)};
  }

  Finding explain_reference_failure(const Outcome& reference) const {
    return {
        .verdict = Verdict::ReferenceFails,
        .nodes = failing_node(reference, [&](const Specimen& part) { return run_reference(part); }),
        .pass = first_pass(whole_, [](const Outcome& outcome) { return !outcome.failed(); }),
        .detail = reference.message,
        .tolerance = tolerance_};
  }

  Finding explain_program_failure(const Outcome& program) const {
    const auto run_program = [&](const Specimen& part) {
      return attempt([&] {
        return KernelCheck(compile_openly(part.model, options_.compile, options_.hooks))
            .run(part.inputs, options_.threads);
      });
    };
    return {.verdict = Verdict::ProgramFails,
            .nodes = failing_node(program, run_program),
            .pass = first_pass(whole_, [](const Outcome& outcome) { return outcome.failed(); }),
            .detail = program.message,
            .tolerance = tolerance_};
  }

  // Runs ever longer stretches of the model, so that the passes see its patterns whole. Where only
  // rounding has added up, it starts afresh from the reference's values.
  Finding find_wrong_rewrite() const {
    const Specimen exposed = cutter_.exposed(node_range(0, cutter_.size())).specimen;
    const Outcome reference = run_reference(exposed);
    if (reference.failed()) std::rethrow_exception(reference.failure);
    const Values expected = by_name(exposed, reference.outputs);
    Values cuts = expected;  // What works on weights stays, since passes look for that too.
    std::erase_if(cuts, [&](const auto& value) { return cutter_.is_constant(value.first); });
    const auto stretch = [&](int begin, int end) {
      return cutter_.cut(node_range(begin, end), cuts).specimen;
    };
    std::map<std::pair<int, int>, Difference> measured;
    const auto measure = [&](int begin, int end) {
      const auto [entry, is_new] = measured.try_emplace({begin, end});
      if (is_new && begin != end) {
        const Specimen part = stretch(begin, end);
        entry->second = differences(part, run_rewritten(part), expected);
      }
      return entry->second;
    };

    int begin = 0;
    const auto differs_up_to = [&](int end) { return static_cast<bool>(measure(begin, end)); };
    while (const std::optional<int> end = early_boundary(begin, cutter_.size(), differs_up_to)) {
      const Specimen part = stretch(begin, *end);
      const Difference difference = measure(begin, *end);
      const bool rounded_apart = difference.share <= kRareShare && has_steps(part.model.graph);
      if (!rounded_apart && (difference.error > kLeap * measure(begin, *end - 1).error ||
                             measure(std::max(begin, *end - kFewNodes), *end))) {
        const auto shows = [&](const Outcome& outcome) {
          return static_cast<bool>(differences(part, outcome, expected));
        };
        return {.verdict = Verdict::WrongValues,
                .nodes = {cutter_.source(*end - 1)},
                .pass = first_pass(part, shows),
                .detail = difference.text};
      }
      begin = *end;
    }
    return {.verdict = Verdict::Rounding};
  }

  const Specimen& whole_;
  Cutter cutter_;
  BisectOptions options_;
  double tolerance_;
};

}  // namespace

Finding bisect(const Specimen& specimen, const BisectOptions& options) {
  const Specimen fixed = with_fixed_draws(specimen);
  return Bisector(fixed, options).run();
}

}  // namespace onnxc::debug
