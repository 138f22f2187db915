#include "tools/cli/reports.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "tools/cli/console.h"

namespace onnxc::tools::cli {
namespace {

using Work = StepSummary::Work;

std::string section(std::string_view title, const Table& rows, std::string_view alignment) {
  return rows.empty() ? "" : fmt::format("\n{}\n{}", title, format_table(rows, alignment));
}

// "'conv1': Conv, Relu". The JSON form names every node.
std::string format_nodes(std::span<const SourceNode> nodes) {
  constexpr size_t kShown = 6;
  if (nodes.empty()) return "";
  std::vector<std::string> operators;
  for (const SourceNode& node : nodes.first(std::min(nodes.size(), kShown)))
    operators.push_back(node.op_type);
  if (nodes.size() > kShown) operators.push_back(fmt::format("{} more", nodes.size() - kShown));
  return fmt::format("'{}': {}", nodes.front().name, join(operators, ", "));
}

std::string format_ms(double ms) {
  return ms < 0.1 ? fmt::format("{:.2f} µs", ms * 1e3) : fmt::format("{:.3f} ms", ms);
}

std::string format_share(double share) { return fmt::format("{:.1f}%", share * 100); }

std::string format_rate(double rate) { return rate > 0 ? fmt::format("{:.1f}", rate) : ""; }

std::string format_roofline(const StepTiming& timing) {
  if (timing.roofline_share == 0) return "";
  return fmt::format("{:.0f}% {}", timing.roofline_share * 100,
                     timing.memory_bound ? "mem" : "fma");
}

std::string kind_of(const StepSummary& step) {
  switch (step.work) {
    case Work::Kernel:
      return step.name.substr(0, step.name.find(' '));  // Its generator.
    case Work::Offloaded:
      return step.name;
    case Work::Evaluated:
      return "evaluated";
    case Work::Bookkeeping:
      return "shapes and guards";
    case Work::ToGpu:
      return "copy to the GPU";
    case Work::ToHost:
      return "copy to the host";
  }
  ONNXC_UNREACHABLE();
}

// Guards and bound symbols are too many and too quick for a line each.
Table step_rows(std::span<const StepTiming> profile, bool has_roofline) {
  Table rows = {
      {"mean", "min", "share", "GFLOP/s", "GB/s", has_roofline ? "roofline" : "", "step", "nodes"}};
  for (const StepTiming& timing : profile) {
    const StepSummary& step = timing.step;
    if (step.work == Work::Bookkeeping) continue;
    rows.push_back({format_ms(timing.mean_ms), format_ms(timing.min_ms), format_share(timing.share),
                    format_rate(timing.gflops), format_rate(timing.gb_per_s),
                    format_roofline(timing), step.work == Work::Kernel ? step.name : kind_of(step),
                    format_nodes(step.nodes)});
  }
  return rows;
}

Table total_rows(std::span<const StepTiming> profile) {
  struct Total {
    double ms = 0;
    double share = 0;
    size_t steps = 0;
  };
  std::map<std::string, Total> totals;
  for (const StepTiming& timing : profile) {
    Total& total = totals[kind_of(timing.step)];
    total = {total.ms + timing.mean_ms, total.share + timing.share, total.steps + 1};
  }
  Table rows;
  for (const auto& [kind, total] : totals)
    rows.push_back(
        {format_ms(total.ms), format_share(total.share), kind, count_of(total.steps, "step")});
  return rows;
}

Table port_rows(std::span<const plan::Port> ports) {
  Table rows;
  for (const plan::Port& port : ports)
    rows.push_back({port.name, port.declared, port.optional ? "may be left out" : ""});
  return rows;
}

Table step_rows(std::span<const StepSummary> steps) {
  Table rows;
  for (const StepSummary& step : steps) rows.push_back({step.name, format_nodes(step.nodes)});
  return rows;
}

Table launch_rows(std::span<const StepSummary> launches) {
  Table rows;
  for (const StepSummary& step : launches) {
    for (const plan::Kernel& kernel : step.launch) {
      const bool first = &kernel == &step.launch.front();
      rows.push_back(
          {first ? kernel.name : "  or " + kernel.name, count_of(kernel.threads, "thread"),
           format_bytes(kernel.shared_bytes) + " shared", first ? format_nodes(step.nodes) : ""});
    }
  }
  return rows;
}

Table copy_rows(std::span<const StepSummary> copies) {
  Table rows;
  for (const StepSummary& step : copies)
    rows.push_back({kind_of(step), step.name, format_nodes(step.nodes)});
  return rows;
}

Table subgraph_rows(std::span<const StepSummary> subgraphs) {
  Table rows;
  for (size_t i = 0; i < subgraphs.size(); ++i) {
    for (const SourceNode& node : subgraphs[i].nodes) {
      const bool first = &node == &subgraphs[i].nodes.front();
      rows.push_back({first ? fmt::format("subgraph {}", i + 1) : "", node.name, node.op_type});
    }
  }
  return rows;
}

Table reason_rows(const plan::Plan& plan, std::string plan::Node::* reason) {
  Table rows;
  for (const plan::Node& node : plan.nodes)
    if (!(node.*reason).empty())
      rows.push_back({node.source.name, node.source.op_type, node.*reason});
  return rows;
}

// A step whose grid comes to nothing is not launched, as the first pass over a short row is not.
bool has_dynamic_grids(const plan::Plan& plan) {
  const auto is_dynamic = [&](const plan::Step& step) {
    const auto* call = std::get_if<plan::CallKernel>(&step.action);
    return call != nullptr && plan.expressions[call->tasks].op != plan::Expression::Op::Constant;
  };
  return std::ranges::any_of(plan.regions, [&](const plan::Region& region) {
    return std::ranges::any_of(region.steps, is_dynamic);
  });
}

Table overview_rows(const Inspection& inspection) {
  const plan::Plan& plan = inspection.plan;
  const std::string features = plan.is_for_gpu ? "NVIDIA GPU" : join(plan.cpu_features, " ");
  const std::optional<int64_t>& arena = inspection.arena_bytes;
  Table rows = {
      {"target", plan.target.empty() ? "any (no generated code)"
                                     : fmt::format("{} ({})", plan.target, features)},
      {"weights", format_bytes(inspection.weights_bytes)},
      {"code", fmt::format("{} in {}", format_bytes(inspection.code_bytes),
                           count_of(plan.kernels.size(), "kernel"))},
      {"arena", arena ? format_bytes(*arena) : "depends on the inputs"},
  };
  if (plan.is_for_gpu) {
    rows.push_back({"launches", fmt::format("{}{}", has_dynamic_grids(plan) ? "at most " : "",
                                            inspection.kernels.size())});
    rows.push_back({"on the host",
                    count_of(inspection.evaluated.size(), "step") + ", besides shapes and guards"});
  }
  if (!plan.folded_inputs.empty())
    rows.push_back({"constants", count_of(plan.folded_inputs.size(), "input") +
                                     " with initializers (see --keep-input)"});
  return rows;
}

}  // namespace

std::string StepSummary::title() const {
  const bool is_copy = work == Work::ToGpu || work == Work::ToHost;
  return is_copy ? fmt::format("{} ({})", kind_of(*this), name) : name;
}

StepSummary summarize(const plan::Plan& plan, const plan::Step& step) {
  StepSummary summary{Work::Bookkeeping, "shapes"};
  if (const auto* call = std::get_if<plan::CallKernel>(&step.action)) {
    summary = {Work::Kernel, plan.kernels[call->kernel].name};
    if (plan.is_for_gpu) summary.launch = {plan.kernels[call->kernel]};
  } else if (const auto* transfer = std::get_if<plan::Transfer>(&step.action)) {
    summary = {plan.buffers[transfer->to].on_device ? Work::ToGpu : Work::ToHost, transfer->reason};
  } else if (std::holds_alternative<plan::Offload>(step.action)) {
    summary = {Work::Offloaded, plan.backend.name};
  } else if (const auto* library = std::get_if<plan::CallLibrary>(&step.action)) {
    summary = {Work::Evaluated, "library kernel " + library->name};
  } else if (const auto* evaluate = std::get_if<plan::Evaluate>(&step.action)) {
    summary = {Work::Evaluated, evaluate->reason};
  } else if (std::holds_alternative<plan::CheckGuard>(step.action)) {
    summary.name = "guard";
  }
  for (const plan::NodeId node : step.nodes) summary.nodes.push_back(plan.nodes[node].source);
  return summary;
}

std::string to_text(const Peak& peak) {
  const Table rows = {{"float32 FMA", fmt::format("{:.1f}", peak.fma_gflops), "GFLOP/s"},
                      {"memory read", format_rate(peak.read_gb_per_s), "GB/s"},
                      {"memory copy", format_rate(peak.copy_gb_per_s), "GB/s"}};
  return fmt::format("Peaks on {}\n{}", count_of(peak.threads, "thread"),
                     format_table(rows, "<><"));
}

std::string to_text(const BenchReport& report) {
  const char* start = report.cached ? "load from the cache" : "compile";
  const Table rows = {
      {report.load_ms ? "load" : start, format_ms(report.load_ms.value_or(report.compile_ms))},
      {"first run", format_ms(report.first_run_ms)},
      {"min", format_ms(report.times.min_ms)},
      {"median", format_ms(report.times.median_ms)},
      {"p99", format_ms(report.times.p99_ms)},
      {"runs a second", fmt::format("{:.1f}", report.times.runs_per_second)},
      {"activations", format_bytes(report.activation_bytes)},
      {"peak memory", format_bytes(report.peak_rss_bytes)},
      {"in generated code", format_share(report.generated_share)},
  };
  std::string text = count_of(report.times.runs, "run");
  if (report.input_sets > 1) text += fmt::format(" of {} calls", report.input_sets);
  if (report.callers > 1) text += fmt::format(" by {} callers", report.callers);
  const char* copies = report.includes_copies
                           ? "with the copies of inputs and outputs (see --keep-on-device)"
                           : "with inputs and outputs on the card";
  const std::string place = report.device.empty() ? count_of(report.threads, "thread")
                                                  : fmt::format("{} ({}), {}", report.device,
                                                                printable(report.card), copies);
  text += fmt::format(" on {}\n{}", place, format_table(rows, "<>"));
  if (!report.profile) return text;
  if (report.peak) text += '\n' + to_text(*report.peak);
  return text + section("Steps", step_rows(*report.profile, report.peak.has_value()), ">>>>>><<") +
         section("Totals", total_rows(*report.profile), ">><>");
}

std::string to_text(const Inspection& inspection, bool list_nodes) {
  const plan::Plan& plan = inspection.plan;
  Table operators;
  for (const auto& [name, count] : inspection.operators)
    operators.push_back({std::to_string(count), name});
  Table nodes;
  for (const plan::Node& node : list_nodes ? plan.nodes : std::span<const plan::Node>())
    nodes.push_back({node.source.name, node.source.op_type, join(node.output_types, ", ")});
  return fmt::format("Model '{}'\n", printable(plan.name)) +
         format_table(overview_rows(inspection), "<<") +
         section("Inputs", port_rows(plan.inputs), "<<<") +
         section("Outputs", port_rows(plan.outputs), "<<<") +
         section("Operators", operators, "><") + section("Nodes", nodes, "<<<") +
         (plan.is_for_gpu ? section("Launches", launch_rows(inspection.kernels), "<>><")
                          : section("Kernels", step_rows(inspection.kernels), "<<")) +
         section("Not fused", reason_rows(plan, &plan::Node::why_not_fused), "<<<") +
         section("Offloaded to " + printable(plan.backend.name),
                 subgraph_rows(inspection.offloaded), "<<<") +
         section("Not offloaded", reason_rows(plan, &plan::Node::why_not_offloaded), "<<<") +
         section(plan.is_for_gpu ? "On the host" : "Evaluated, not compiled",
                 step_rows(inspection.evaluated), "<<") +
         section("Copies", copy_rows(inspection.copies), "<<<");
}

}  // namespace onnxc::tools::cli
