// `onnxc inspect` and `onnxc operators`.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "frontend/importer/registry.h"
#include "runtime/exec/arena.h"
#include "runtime/format/oxc_file.h"
#include "tools/cli/arguments.h"
#include "tools/cli/console.h"
#include "tools/cli/invocation.h"
#include "tools/cli/precision_reports.h"
#include "tools/cli/reports.h"

namespace onnxc::tools::cli {
namespace {

std::vector<std::pair<std::string, int64_t>> count_operators(const plan::Plan& plan) {
  std::map<std::string, int64_t> counts;
  for (const plan::Node& node : plan.nodes) ++counts[node.source.op_type];
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
  std::sort(sorted.begin(), sorted.end(), [](const auto& a, const auto& b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  return sorted;
}

void add_step(const plan::Plan& plan, const plan::Step& step, Inspection& inspection) {
  const auto* call = std::get_if<plan::CallKernel>(&step.action);
  if (call != nullptr && call->is_alternative && !inspection.kernels.empty())
    return inspection.kernels.back().launch.push_back(plan.kernels[call->kernel]);
  const StepSummary summary = summarize(plan, step);
  switch (summary.work) {
    case StepSummary::Work::Kernel:
      return inspection.kernels.push_back(summary);
    case StepSummary::Work::Offloaded:
      return inspection.offloaded.push_back(summary);
    case StepSummary::Work::Evaluated:
      return inspection.evaluated.push_back(summary);
    case StepSummary::Work::ToGpu:
    case StepSummary::Work::ToHost:
      return inspection.copies.push_back(summary);
    case StepSummary::Work::Bookkeeping:
      return;
  }
}

Inspection inspect(plan::Plan plan, int64_t code_bytes, int64_t weights_bytes) {
  Inspection inspection{.operators = count_operators(plan),
                        .weights_bytes = weights_bytes,
                        .code_bytes = code_bytes,
                        .arena_bytes = runtime::constant_arena_bytes(plan)};
  for (const plan::Region& region : plan.regions)
    for (const plan::Step& step : region.steps) add_step(plan, step, inspection);
  inspection.plan = std::move(plan);
  return inspection;
}

// Nothing is loaded or packed, so a program for any CPU or GPU can be inspected.
Inspection inspect(const Arguments& arguments) {
  if (names_program(arguments)) {
    // Checked where it lies, so that it may be larger than this machine's memory.
    runtime::ProgramFile file =
        runtime::read_program(arguments.model, runtime::Loading::CheckedInPlace);
    return inspect(std::move(file.plan), std::ssize(file.code), std::ssize(file.weights));
  }
  runtime::Executable executable;
  std::vector<opt::LayerPrecision> precisions;
  with_model(arguments, [&](api::Model& model) {
    executable = model.compile().executable;
    precisions = precisions_of(model);
  });
  Inspection inspection =
      inspect(std::move(executable.plan), std::ssize(executable.code), executable.weights_bytes());
  inspection.precisions = std::move(precisions);
  return inspection;
}

}  // namespace

ExitStatus inspect_command(const Arguments& arguments) {
  const Inspection inspection = inspect(arguments);
  print(arguments.json
            ? to_json(inspection)
            : to_text(inspection, arguments.nodes) + describe_precisions(inspection.precisions));
  return ExitStatus::Done;
}

ExitStatus operators_command(const Arguments& /*arguments*/) {
  for (const frontend::Operator& row : frontend::supported_operators())
    print(fmt::format("{} {} {}\n", frontend::domain_name(row.domain), row.name, row.first_opset));
  return ExitStatus::Done;
}

}  // namespace onnxc::tools::cli
