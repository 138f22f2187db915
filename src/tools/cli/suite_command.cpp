#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/support/diagnostic.h"
#include "base/support/file.h"
#include "tools/cli/arguments.h"
#include "tools/cli/console.h"
#include "tools/references/cleanup.h"
#include "tools/suite/engines.h"
#include "tools/suite/jobs.h"
#include "tools/suite/report.h"

namespace onnxc::tools::cli {
namespace {

constexpr size_t kMaxPrintedGroups = 15;

// A bar on a terminal; with `verbose`, a line for each model.
class SuiteProgress {
 public:
  SuiteProgress(const Arguments& arguments, int64_t total)
      : reporter_(arguments.diagnostics),
        verbose_(arguments.suite.verbose),
        total_(total),
        has_bar_(::isatty(STDERR_FILENO) != 0 && arguments.diagnostics == DiagnosticsForm::Text) {
    draw();
  }
  SuiteProgress(const SuiteProgress&) = delete;
  SuiteProgress& operator=(const SuiteProgress&) = delete;
  ~SuiteProgress() { erase(); }

  void add(const suite::Entry& entry, const suite::Result& result) {
    ++done_;
    failed_ += result.stage ? 1 : 0;
    erase();
    if (verbose_)
      reporter_.remark(
          fmt::format("{:<12}{}", result.stage ? name_of(*result.stage) : "PASS", entry.name));
    draw();
  }

 private:
  static constexpr int64_t kWidth = 30;

  void erase() const {
    if (has_bar_) note("\r\x1b[K");
  }
  void draw() const {
    if (!has_bar_) return;
    note(fmt::format("[{:<{}}] {}/{}, {} failed, {:.0f} s",
                     std::string(kWidth * done_ / std::max<int64_t>(total_, 1), '#'), kWidth, done_,
                     total_, failed_, stopwatch_.seconds()));
  }

  Reporter reporter_;
  bool verbose_;
  int64_t total_;
  bool has_bar_;
  int64_t done_ = 0;
  int64_t failed_ = 0;
  Stopwatch stopwatch_;
};

std::string names_line(std::string_view label, const std::vector<std::string>& names) {
  return names.empty() ? "" : fmt::format("{}: {}\n", label, printable(name_list(names)));
}

std::string summary_of(const suite::Report& report) {
  Table stages = {{"stage", "passed", "failed"}};
  for (const auto& [stage, attempted, failed] : report.stages)
    stages.push_back(
        {std::string(name_of(stage)), std::to_string(attempted - failed), std::to_string(failed)});
  std::string text = format_table(stages, "<>>") + '\n';
  for (size_t i = 0; i < std::min(report.groups.size(), kMaxPrintedGroups); ++i) {
    const suite::ErrorGroup& group = report.groups[i];
    const std::string& message = group.error.message;
    text += fmt::format("{} at {}: {}\n  {}\n  {}\n  {}\n\n",
                        count_of(group.models.size(), "model"), name_of(group.stage),
                        printable(group.error.cause), printable(name_list(group.models)),
                        printable(message.substr(0, message.find('\n'))), group.command);
  }
  if (report.groups.size() > kMaxPrintedGroups)
    text += fmt::format("A --report has the other {}.\n\n",
                        count_of(report.groups.size() - kMaxPrintedGroups, "cause"));

  std::vector<std::string> excused;
  std::vector<std::string> surprises;
  std::map<std::string_view, std::vector<std::string>> doubted;
  std::map<std::string, int64_t> golds;
  for (const suite::Row& row : report.rows) {
    if (row.expected_to_fail) (row.passed() ? surprises : excused).push_back(row.name);
    for (const std::string_view doubt : row.doubts()) doubted[doubt].push_back(row.name);
    if (!row.result.gold.empty()) ++golds[row.result.gold];
  }
  std::vector<std::string> counts;
  for (const auto& [source, count] : golds) counts.push_back(fmt::format("{} {}", count, source));
  if (!counts.empty()) text += fmt::format("gold: {}\n", join(counts, ", "));
  for (const auto& [doubt, names] : doubted) text += names_line(doubt, names);
  text += names_line("expected to fail, and passed", surprises);
  if (report.changes) {
    text += names_line("newly failing", report.changes->newly_failing) +
            names_line("newly passing", report.changes->newly_passing) +
            names_line("gone", report.changes->gone);
    for (const auto& [name, before, now] : report.changes->slowed)
      text += fmt::format("slowed: '{}', from {:.3f} to {:.3f} ms\n", printable(name), before, now);
  }
  return text +
         fmt::format("{} of {} passed{}\n", report.passed(), count_of(report.rows.size(), "model"),
                     excused.empty() ? "" : fmt::format("; {} failed as expected", excused.size()));
}

// A night's run should not end in a report that cannot be written.
void check_reports(const suite::Options& options) {
  for (const std::string& path : options.reports) {
    make_folders(std::filesystem::path(path).parent_path());
    const AtomicFile never_committed(path);
  }
}

void list_jobs(const suite::Options& options, const suite::Selection& selection,
               const suite::RunFolder& folder) {
  for (const suite::Entry& entry : selection.entries) {
    if (folder.stored(entry)) continue;
    print(suite::job_line(arguments_for(options, entry.name), folder.result_path(entry),
                          folder.fingerprint(entry)));
  }
}

ExitStatus run_suite(const Arguments& arguments) {
  const suite::Options& options = arguments.suite.options;
  if (options.job.stages().empty()) throw UsageError("--stages and --skip-stages leave no stage");
  const suite::Selection selection = suite::select_entries(options);
  for (const std::string& name : selection.unmatched)
    Reporter(arguments.diagnostics)
        .remark(fmt::format("the listed name '{}' matches no model", name));
  std::optional<suite::Baseline> baseline;
  if (!options.baseline_file.empty()) baseline = suite::read_baseline(options.baseline_file);
  check_reports(options);
  suite::check_engine(options.job, TemporaryFolder().path());

  const suite::RunFolder folder(options);
  // A cluster's workers need cards, and the machine that lists their jobs and reports does not.
  if (!arguments.suite.list_jobs && folder.has_jobs(selection.entries))
    suite::check_card(options.job);
  folder.begin(selection.entries);
  if (arguments.suite.list_jobs) {
    list_jobs(options, selection, folder);
    return ExitStatus::Done;
  }
  std::vector<suite::Result> results;
  {
    SuiteProgress progress(arguments, std::ssize(selection.entries));
    results = suite::run_jobs(options, selection.entries, folder,
                              [&](const suite::Entry& entry, const suite::Result& result) {
                                progress.add(entry, result);
                              });
  }
  const suite::Report report = suite::make_report(options, selection, std::move(results), baseline);
  suite::write_reports(report, options.reports);
  folder.finish();
  print(summary_of(report));
  return report.succeeded ? ExitStatus::Done : ExitStatus::Refused;
}

}  // namespace

ExitStatus suite_command(const Arguments& arguments) {
  try {
    if (arguments.suite.work_folder.empty()) return run_suite(arguments);
    suite::do_job(arguments.suite.options, arguments.suite.work_folder);
    return ExitStatus::Done;
  } catch (const std::filesystem::filesystem_error& error) {
    throw Error(Kind::WriteFailed,
                fmt::format("cannot use '{}': {}", error.path1().native(), error.code().message()));
  }
}

}  // namespace onnxc::tools::cli
