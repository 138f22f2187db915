// `onnxc run`.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "runtime/format/steps.h"
#include "tools/cli/arguments.h"
#include "tools/cli/console.h"
#include "tools/cli/invocation.h"
#include "tools/cli/reports.h"
#include "tools/cli/values.h"

namespace onnxc::tools::cli {
namespace {

struct Range {
  double least = std::numeric_limits<double>::infinity();  // Of the finite elements.
  double most = -std::numeric_limits<double>::infinity();
  int64_t nans = 0;
  int64_t infinities = 0;

  void add(const RuntimeValue& value) {
    if (!value.is_tensor()) {
      for (const RuntimeValue& item : value.items()) add(item);
      return;
    }
    const DType dtype = value.tensor().dtype();
    if (!is_float(dtype) && !is_integer(dtype) && dtype != DType::Bool) return;
    for (const double element : value.tensor().to_floats()) {
      if (std::isfinite(element)) {
        least = std::min(least, element);
        most = std::max(most, element);
      } else {
        ++(std::isnan(element) ? nans : infinities);
      }
    }
  }

  std::string text() const {
    std::string text = least <= most ? fmt::format("  {:.6g} to {:.6g}", least, most) : "";
    if (infinities != 0) text += fmt::format("  {} infinite", infinities);
    if (nans != 0) text += fmt::format("  {} NaN", nans);
    return text;
  }
};

std::string describe_step(const plan::Plan& plan, const plan::Step& step) {
  StepSummary summary = summarize(plan, step);
  if (plan::runs_regions(step))
    summary.name = std::holds_alternative<plan::Branch>(step.action) ? "end of if" : "end of loop";
  std::vector<std::string> nodes;
  nodes.reserve(summary.nodes.size());
  for (const SourceNode& node : summary.nodes)
    nodes.push_back(fmt::format("'{}' ({})", node.name, node.op_type));
  return printable(nodes.empty() ? summary.title() : summary.title() + ": " + join(nodes, ", "));
}

class Tracer {
 public:
  explicit Tracer(const plan::Plan& plan) : plan_(plan) {}

  void port(std::string_view kind, const plan::Port& port, const RuntimeValue& value) {
    const std::string name = fmt::format("{} '{}'", kind, printable(port.name));
    print(fmt::format("{:19}{}\n{}", "", name, value_line(value, name)));
  }

  void step(const plan::Step& step, double seconds, std::span<const runtime::StepResult> results) {
    const std::string name = describe_step(plan_, step);
    const std::string time =
        plan::runs_regions(step) ? "" : fmt::format("{:.3f} ms", seconds * 1e3);
    std::string text = fmt::format("{:>4} {:>12}  {}\n", ++steps_, time, name);
    for (const runtime::StepResult& result : results)
      text += value_line(result.value, fmt::format("step {}, {}", steps_, name));
    print(text);
  }

  void finish() const {
    if (!first_infinity_.empty()) print(fmt::format("First infinity: {}\n", first_infinity_));
    if (!first_nan_.empty()) print(fmt::format("First NaN: {}\n", first_nan_));
  }

 private:
  std::string value_line(const RuntimeValue& value, const std::string& place) {
    Range range;
    range.add(value);
    const bool first_nan = range.nans != 0 && first_nan_.empty();
    if (first_nan) first_nan_ = place;
    if (range.infinities != 0 && first_infinity_.empty()) first_infinity_ = place;
    return fmt::format("{:21}{}{}{}\n", "", describe(value), range.text(),
                       first_nan ? "  <- first NaN" : "");
  }

  const plan::Plan& plan_;
  int64_t steps_ = 0;
  std::string first_nan_;
  std::string first_infinity_;
};

// `run --trace`: prints each step as it ends, so that a run which fails shows how far it came.
std::vector<RuntimeValue> run_traced(const Invocation& invocation) {
  const plan::Plan& plan = invocation.session->plan();
  const InputSet& inputs = invocation.input_sets.front();
  Tracer tracer(plan);
  for (size_t i = 0; i < inputs.size(); ++i)
    if (const std::optional<RuntimeValue>& input = inputs[i])
      tracer.port("input", plan.inputs[i], *input);
  runtime::ResultObserver observer(plan, invocation.places,
                                   std::bind_front(&Tracer::step, &tracer));
  std::vector<RuntimeValue> outputs = invocation.session->run(inputs, nullptr, &observer);
  for (size_t i = 0; i < outputs.size(); ++i) tracer.port("output", plan.outputs[i], outputs[i]);
  tracer.finish();
  return outputs;
}

}  // namespace

ExitStatus run_command(const Arguments& arguments) {
  const Invocation invocation = prepare_invocation(arguments);
  const plan::Plan& plan = invocation.session->plan();
  const OutputRequests requests(arguments, plan.outputs);
  if (arguments.trace_steps && !invocation.compiled) {
    Reporter(arguments.diagnostics)
        .remark(
            "a program does not say where its kernels' values lie: trace its model to see them");
  }
  const std::vector<RuntimeValue> outputs =
      arguments.trace_steps ? run_traced(invocation)
                            : invocation.session->run(invocation.input_sets.front());
  print(fmt::format("EXEC @{}\n", printable(plan.name)));
  if (requests.empty()) print(format_results(outputs, arguments.printed_elements));
  FileGroup files;
  const bool as_expected = requests.fulfil(outputs, files, print);
  files.commit();
  return as_expected ? ExitStatus::Done : ExitStatus::Refused;
}

}  // namespace onnxc::tools::cli
