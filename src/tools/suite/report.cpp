#include "tools/suite/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "tools/references/process.h"
#include "tools/suite/engines.h"

namespace onnxc::tools::suite {
namespace {

// Below this, timers and neighbours make more difference than any change does.
constexpr double kLeastSlowingMs = 0.02;

std::vector<StageCount> count_stages(const Stages& stages, const std::vector<Row>& rows) {
  std::vector<StageCount> counts;
  int64_t left = std::ssize(rows);
  for (const Stage stage : stages) {
    const int64_t failed = std::count_if(rows.begin(), rows.end(),
                                         [&](const Row& row) { return row.result.stage == stage; });
    counts.push_back({stage, std::exchange(left, left - failed), failed});
  }
  return counts;
}

std::vector<ErrorGroup> group_by_cause(const std::vector<Row>& rows) {
  std::map<std::pair<Stage, std::string>, ErrorGroup> by_cause;
  for (const Row& row : rows) {
    for (const JobError& error : row.result.errors) {
      const Stage stage = *row.result.stage;
      by_cause.try_emplace({stage, error.cause}, ErrorGroup{stage, error, row.command})
          .first->second.models.push_back(row.name);
    }
  }
  std::vector<ErrorGroup> groups;
  for (auto& [key, group] : by_cause) groups.push_back(std::move(group));
  std::sort(groups.begin(), groups.end(), [](const ErrorGroup& a, const ErrorGroup& b) {
    return std::tuple(b.models.size(), a.stage, a.error.cause) <
           std::tuple(a.models.size(), b.stage, b.error.cause);
  });
  return groups;
}

Changes changes_since(const Baseline& baseline, const std::vector<Row>& rows, double slowdown) {
  Changes changes;
  for (const Row& row : rows) {
    // The baseline's names have been through JSON.
    const auto found =
        baseline.contains(row.name) ? baseline.find(row.name) : baseline.find(printable(row.name));
    const Earlier earlier = found == baseline.end() ? Earlier{.passed = true} : found->second;
    if (earlier.passed && !row.passed() && !row.expected_to_fail)
      changes.newly_failing.push_back(row.name);
    if (!earlier.passed && row.passed()) changes.newly_passing.push_back(row.name);
    const std::optional<double>& now = row.result.time_ms;
    if (now && earlier.time_ms &&
        *now > std::max(*earlier.time_ms * slowdown, *earlier.time_ms + kLeastSlowingMs))
      changes.slowed.push_back({row.name, *earlier.time_ms, *now});
  }
  return changes;
}

}  // namespace

std::string Row::status() const {
  if (passed()) return expected_to_fail ? "PASS (unexpected)" : "PASS";
  return std::string(name_of(*result.stage)) + (expected_to_fail ? " (expected)" : "");
}

std::vector<std::string_view> Row::doubts() const {
  std::vector<std::string_view> doubts;
  const auto add = [&](bool applies, std::string_view doubt) {
    if (applies && passed()) doubts.push_back(doubt);
  };
  add(!result.random_outputs.empty(), "with random outputs, whose values are not compared");
  add(!result.nan_outputs.empty(), "with outputs that are mostly NaN, as their gold is");
  add(!result.empty_outputs.empty(), "with outputs that are empty, as their gold is");
  add(!result.gold_reason.empty(),
      "judged by onnxc's own evaluator, for want of ONNX Runtime's gold");
  add(result.revision_unchecked, "from kept files, as the Hub did not say whether they have moved");
  return doubts;
}

int64_t Report::passed() const {
  return std::count_if(rows.begin(), rows.end(), [](const Row& row) { return row.passed(); });
}

Report make_report(const Options& options, const Selection& selection, std::vector<Result> results,
                   const std::optional<Baseline>& baseline) {
  Report report = {.engine = options.job.engine, .unmatched_names = selection.unmatched};
  if (const std::optional<int> gpu = gpu_of(options.job))
    report.device = fmt::format("cuda://{}", *gpu);
  for (size_t i = 0; i < results.size(); ++i) {
    const std::string& name = selection.entries[i].name;
    const Row& row = report.rows.emplace_back(
        Row{name, std::move(results[i]), "onnxc " + shell_command(arguments_for(options, name)),
            selection.expected_failures.contains(name)});
    report.succeeded = report.succeeded && (row.passed() || row.expected_to_fail);
  }
  report.stages = count_stages(options.job.stages(), report.rows);
  report.groups = group_by_cause(report.rows);
  if (baseline) {
    report.changes = changes_since(*baseline, report.rows, options.slowdown);
    for (const auto& [name, earlier] : *baseline)
      if (!selection.all_names.empty() && !selection.all_names.contains(name))
        report.changes->gone.push_back(name);
    report.succeeded = report.changes->newly_failing.empty() && report.changes->slowed.empty();
  }
  return report;
}

std::string percentage(int64_t part, int64_t whole) {
  return fmt::format("{:.1f}%",
                     whole == 0 ? 0 : 100 * static_cast<double>(part) / static_cast<double>(whole));
}

}  // namespace onnxc::tools::suite
