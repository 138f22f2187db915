// The report in Markdown, with the SHARK suite's three parts and the causes between them.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <string_view>

#include "base/support/text.h"
#include "tools/suite/report.h"

namespace onnxc::tools::suite {
namespace {

constexpr size_t kMaxListedModels = 20;

std::string escaped(std::string_view raw) {
  const std::string text = printable(raw);
  const auto is_in_word = [&](size_t at) {
    return at < text.size() && std::isalnum(static_cast<uint8_t>(text[at])) != 0;
  };
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const bool starts_a_link = text.compare(i, 3, "://") == 0 ||
                               (c == '.' && i >= 3 && text.compare(i - 3, 3, "www") == 0);
    if (c == '<' || c == '>' || c == '&') {
      result += c == '&' ? "&amp;" : (c == '<' ? "&lt;" : "&gt;");
      continue;
    }
    if (std::string_view("\\`*[]|~$@#!").find(c) != std::string_view::npos || starts_a_link ||
        (c == '_' && !(is_in_word(i - 1) && is_in_word(i + 1))))
      result += '\\';
    result += c;
  }
  return result;
}

// Indented, so that nothing in it can end it.
std::string code_block(std::string_view text) {
  std::string block;
  for (const std::string_view line : split(text, "\n")) block += "    " + printable(line) + '\n';
  return block + '\n';
}

std::string listed(const std::vector<std::string>& names, size_t most) {
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(names.size(), most); ++i) shown.push_back(escaped(names[i]));
  if (names.size() > most) shown.push_back(fmt::format("and {} more", names.size() - most));
  return names.empty() ? "none" : join(shown, ", ");
}

std::string summaries(const Report& report) {
  const int64_t total = std::ssize(report.rows);
  std::string passing = fmt::format(
      "## Passing Summary\n\n**TOTAL TESTS = {}**\n\n| Stage | # Passing | % of Total | % of "
      "Attempted |\n|---|--:|--:|--:|\n",
      total);
  std::string failing = fmt::format(
      "\n## Fail Summary\n\n**TOTAL TESTS = {}**\n\n| Stage | # Failed at Stage | % of Total "
      "|\n|---|--:|--:|\n",
      total);
  for (const auto& [stage, attempted, failed] : report.stages) {
    const int64_t passed = attempted - failed;
    passing += fmt::format("| {}{} | {} | {} | {} |\n", title_of(stage),
                           stage == Stage::Comparison ? " (PASS)" : "", passed,
                           percentage(passed, total), percentage(passed, attempted));
    failing +=
        fmt::format("| {} | {} | {} |\n", title_of(stage), failed, percentage(failed, total));
  }
  return passing + failing;
}

std::string changes_part(const Changes& changes) {
  std::string text =
      fmt::format("\n## Since the Baseline\n\n- Newly failing: {}\n- Newly passing: {}\n",
                  listed(changes.newly_failing, SIZE_MAX), listed(changes.newly_passing, SIZE_MAX));
  if (!changes.gone.empty()) text += fmt::format("- Gone: {}\n", listed(changes.gone, SIZE_MAX));
  for (const auto& [name, before, now] : changes.slowed)
    text += fmt::format("- Slowed: {}, from {:.3f} to {:.3f} ms\n", escaped(name), before, now);
  return text;
}

std::string groups_part(const std::vector<ErrorGroup>& groups) {
  std::string text = "\n## Failures by Cause\n\n";
  for (const ErrorGroup& group : groups) {
    const JobError& error = group.error;
    text += fmt::format(
        "### {}: {}\n\nStage: {}. {}Models: {}\n\n{}To repeat it:\n\n{}",
        count_of(group.models.size(), "model"), escaped(error.cause), name_of(group.stage),
        error.op_type.empty() ? "" : fmt::format("Operator: {}. ", escaped(error.op_type)),
        listed(group.models, kMaxListedModels), code_block(error.message),
        code_block(group.command));
  }
  text.pop_back();
  return text;
}

std::string notes_on(const Row& row) {
  const std::vector<std::string_view> doubts = row.doubts();
  return row.passed() ? join(std::vector<std::string>(doubts.begin(), doubts.end()), "; ")
                      : row.result.errors.front().cause;
}

std::string rows_part(const Report& report) {
  std::string text = fmt::format(
      "\n## Test Run Detail\n\nEngine: {}\n\n| Test | Exit Status | Benchmark Time (ms) | Gold | "
      "Notes |\n|---|---|--:|---|---|\n",
      std::string(name_of(report.engine)) + (report.device.empty() ? "" : " on " + report.device));
  for (const Row& row : report.rows) {
    const Result& result = row.result;
    const std::string no_time = result.stage == Stage::Benchmark ? "ERROR" : "None";
    text += fmt::format("| {} | {} | {} | {} | {} |\n", escaped(row.name), row.status(),
                        result.time_ms ? fmt::format("{:.3f}", *result.time_ms) : no_time,
                        result.gold, escaped(notes_on(row)));
  }
  return text;
}

}  // namespace

std::string to_markdown(const Report& report) {
  std::string text = summaries(report);
  if (!report.unmatched_names.empty())
    text += fmt::format("\nListed names that match no model: {}\n",
                        listed(report.unmatched_names, SIZE_MAX));
  if (report.changes) text += changes_part(*report.changes);
  if (!report.groups.empty()) text += groups_part(report.groups);
  return text + rows_part(report);
}

}  // namespace onnxc::tools::suite
