#include <fmt/core.h>

#include <set>

#include "base/support/text.h"
#include "runtime/format/steps.h"
#include "tools/cli/reports.h"
#include "tools/inputs/json.h"

namespace onnxc::tools::cli {
namespace {

constexpr int kIndent = 2;

template <class T, class Convert>
Json array_of(const std::vector<T>& items, Convert convert) {
  Json array = Json::array();
  for (const T& item : items) array.push_back(convert(item));
  return array;
}

Json node_json(const plan::Node& node) {
  Json json = source_json(node.source);
  json["output_types"] = node.output_types;
  if (!node.why_not_offloaded.empty()) json["why_not_offloaded"] = node.why_not_offloaded;
  if (!node.why_not_fused.empty()) json["why_not_fused"] = node.why_not_fused;
  return json;
}

Json port_json(const plan::Port& port) {
  const auto extent_json = [](int64_t size) { return size == plan::kNone ? Json() : Json(size); };
  return {{"name", port.name},
          {"type", port.declared},
          {"dtype", name_of(port.dtype)},
          {"shape", port.ranked ? array_of(port.extents, extent_json) : Json()},
          {"optional", port.optional}};
}

Json launch_json(const plan::Kernel& kernel) {
  return {
      {"name", kernel.name}, {"threads", kernel.threads}, {"shared_bytes", kernel.shared_bytes}};
}

Json step_json(const StepSummary& step) {
  Json json;
  switch (step.work) {
    case StepSummary::Work::Kernel:
      json = {{"kind", "kernel"}, {"name", step.name}};
      break;
    case StepSummary::Work::Offloaded:
      json = {{"kind", "offloaded"}, {"name", step.name}};
      break;
    case StepSummary::Work::Evaluated:
      json = {{"kind", "evaluated"}, {"reason", step.name}};
      break;
    case StepSummary::Work::Bookkeeping:
      json = {{"kind", step.name}};
      break;
    case StepSummary::Work::ToGpu:
      json = {{"kind", "copy"}, {"to", "gpu"}, {"reason", step.name}};
      break;
    case StepSummary::Work::ToHost:
      json = {{"kind", "copy"}, {"to", "host"}, {"reason", step.name}};
      break;
  }
  if (!step.launch.empty()) json.update(launch_json(step.launch.front()));
  for (size_t i = 1; i < step.launch.size(); ++i)
    json["alternatives"].push_back(launch_json(step.launch[i]));
  json["nodes"] = array_of(step.nodes, source_json);
  return json;
}

Json timing_json(const StepTiming& timing) {
  Json json = step_json(timing.step);
  json["calls_per_run"] = timing.calls_per_run;
  json["mean_ms"] = timing.mean_ms;
  json["min_ms"] = timing.min_ms;
  json["share"] = timing.share;
  json["gflops"] = timing.gflops;
  json["gb_per_s"] = timing.gb_per_s;
  json["roofline_share"] = timing.roofline_share;
  json["bound"] =
      timing.roofline_share == 0 ? Json() : Json(timing.memory_bound ? "memory" : "fma");
  return json;
}

template <class T>
Json object_of(const std::vector<std::pair<std::string, T>>& entries) {
  Json object = Json::object();
  for (const auto& [key, value] : entries) object[key] = value;
  return object;
}

double megabytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

Json peak_json(const Peak& peak) {
  return {{"threads", peak.threads},
          {"fma_peak_gflops", peak.fma_gflops},
          {"memory_gb_per_s", peak.read_gb_per_s},
          {"copy_gb_per_s", peak.copy_gb_per_s}};
}

// Viewers take track 0 for the idle task.
int track_of(int thread) { return thread - runtime::TraceEvent::kWholeStep + 1; }

Json track_json(int thread) {
  const bool steps = thread == runtime::TraceEvent::kWholeStep;
  return {{"name", "thread_name"},
          {"ph", "M"},
          {"pid", 1},
          {"tid", track_of(thread)},
          {"args", {{"name", steps ? "steps" : fmt::format("thread {}", thread)}}}};
}

Json event_json(const plan::Plan& plan, const runtime::TraceEvent& event) {
  const StepSummary step = summarize(plan, *event.step);
  Json json = {{"name", plan::runs_regions(*event.step) ? plan::source_of(plan, *event.step).op_type
                                                        : step.title()},
               {"ph", "X"},
               {"pid", 1},
               {"tid", track_of(event.thread)},
               {"ts", event.begin_seconds * 1e6},
               {"dur", (event.end_seconds - event.begin_seconds) * 1e6}};
  if (event.thread == runtime::TraceEvent::kWholeStep)
    json["args"] = {{"nodes", array_of(step.nodes, source_json)}};
  return json;
}

}  // namespace

std::string to_json(const Peak& peak) { return text_of(peak_json(peak), kIndent); }

std::string to_trace(const plan::Plan& plan, std::span<const runtime::TraceEvent> events) {
  std::string lines;
  std::set<int> threads;
  const auto add = [&](const Json& json) { lines += (lines.empty() ? "" : ",") + text_of(json); };
  for (const runtime::TraceEvent& event : events) {
    if (threads.insert(event.thread).second) add(track_json(event.thread));
    add(event_json(plan, event));
  }
  return fmt::format("{{\"displayTimeUnit\": \"ns\", \"traceEvents\": [\n{}]}}\n", lines);
}

std::string to_json(const BenchReport& report) {
  Json json = {{"inputs", object_of(report.inputs)},
               {"compile_ms", report.compile_ms},
               {"cached", report.cached},
               {"first_run_ms", report.first_run_ms},
               {"min_ms", report.times.min_ms},
               {"median_ms", report.times.median_ms},
               {"p99_ms", report.times.p99_ms},
               {"runs", report.times.runs},
               {"runs_per_second", report.times.runs_per_second},
               {"threads", report.threads},
               {"callers", report.callers},
               {"input_sets", report.input_sets},
               {"peak_rss_mb", megabytes(report.peak_rss_bytes)},
               {"arena_mb", megabytes(report.arena_bytes)},
               {"activation_mb", megabytes(report.activation_bytes)},
               {"generated_share", report.generated_share}};
  if (report.load_ms) json["load_ms"] = *report.load_ms;
  if (!report.device.empty()) {
    json.update({{"device", report.device},
                 {"card", report.card},
                 {"includes_copies", report.includes_copies}});
  }
  if (report.peak) json["peak"] = peak_json(*report.peak);
  if (report.profile) json["profile"] = array_of(*report.profile, timing_json);
  return text_of(json, kIndent);
}

std::string to_json(const Inspection& inspection) {
  const plan::Plan& plan = inspection.plan;
  const std::optional<int64_t>& arena = inspection.arena_bytes;
  Json json = {{"name", plan.name},
               {"target", unless_empty(plan.target)},
               {"cpu_features", plan.cpu_features},
               {"inputs", array_of(plan.inputs, port_json)},
               {"outputs", array_of(plan.outputs, port_json)},
               {"folded_inputs", plan.folded_inputs},
               {"memory",
                {{"weights_bytes", inspection.weights_bytes},
                 {"code_bytes", inspection.code_bytes},
                 {"arena_bytes", arena ? Json(*arena) : Json()}}},
               {"operators", object_of(inspection.operators)},
               {"nodes", array_of(plan.nodes, node_json)},
               {"kernels", array_of(inspection.kernels, step_json)},
               {"offloaded", array_of(inspection.offloaded, step_json)},
               {"evaluated", array_of(inspection.evaluated, step_json)}};
  for (const opt::LayerPrecision& each : inspection.precisions)
    json["precisions"].push_back({{"layer", each.layer},
                                  {"precision", name_of(each.precision)},
                                  {"why", unless_empty(each.why)}});
  if (plan.is_for_gpu) {
    json["launches"] = inspection.kernels.size();
    json["copies"] = array_of(inspection.copies, step_json);
  }
  return text_of(json, kIndent);
}

std::string error_record(std::string_view kind, const DiagnosticGroup& group) {
  const Diagnostic& first = group.first;
  const std::vector<std::string_view> lines = split(first.message, "\n");
  return text_of({{"severity", "error"},
                  {"kind", kind},
                  {"stage", first.stage == Stage::Unknown ? Json() : Json(name_of(first.stage))},
                  {"message", lines.empty() ? "" : lines.front()},
                  {"details", std::vector(lines.begin() + (lines.empty() ? 0 : 1), lines.end())},
                  {"found", unless_empty(first.found)},
                  {"expected", unless_empty(first.expected)},
                  {"advice", unless_empty(first.advice)},
                  {"node", first.node.op_type.empty() ? Json() : source_json(first.node)},
                  {"count", group.nodes.size()},
                  {"nodes", group.nodes}});
}

std::string note_record(std::string_view text) {
  return text_of({{"severity", "note"}, {"message", text}});
}

}  // namespace onnxc::tools::cli
