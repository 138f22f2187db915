// A run's results, sorted out for people. Without a benchmark, equal runs give equal reports.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tools/suite/result.h"
#include "tools/suite/selection.h"

namespace onnxc::tools::suite {

struct Row {
  std::string name;
  Result result;
  std::string command;  // That repeats it.
  bool expected_to_fail = false;

  bool passed() const { return !result.stage; }
  std::string status() const;                    // "PASS", "compilation", "compilation (expected)"
  std::vector<std::string_view> doubts() const;  // What a pass does not prove.
};

// The models that fail for one cause. A model with several causes is in several groups.
struct ErrorGroup {
  Stage stage = Stage::Setup;
  JobError error;  // As the first model has it.
  std::string command;
  std::vector<std::string> models;
};

struct StageCount {
  Stage stage = Stage::Setup;
  int64_t attempted = 0;
  int64_t failed = 0;
};

struct Earlier {
  bool passed = false;
  std::optional<double> time_ms;
};
using Baseline = std::map<std::string, Earlier>;

struct Changes {
  struct Slowed {
    std::string name;
    double before_ms = 0;
    double now_ms = 0;
  };
  std::vector<std::string> newly_failing;  // Those that the baseline lacks, too.
  std::vector<std::string> newly_passing;
  std::vector<Slowed> slowed;
  std::vector<std::string> gone;  // From the suite.
};

struct Report {
  Engine engine = Engine::Onnxc;
  std::string device;  // Empty unless onnxc ran on a GPU.
  std::vector<Row> rows;
  std::vector<StageCount> stages;  // Those that ran.
  std::vector<ErrorGroup> groups;  // The largest first.
  std::optional<Changes> changes;  // Since the baseline.
  std::vector<std::string> unmatched_names;
  bool succeeded = true;  // For the exit status.

  int64_t passed() const;
};

Report make_report(const Options& options, const Selection& selection, std::vector<Result> results,
                   const std::optional<Baseline>& baseline);

std::string percentage(int64_t part, int64_t whole);  // "96.7%"

// ASCII alone, whatever bytes the names hold. The JSON is written and read in records.cpp.
std::string to_json(const Report& report, bool indented = true);

// From that, or from the SHARK suite's report. Throws Error, naming the file.
Baseline read_baseline(const std::string& path);

// One line, for whoever has the model tried elsewhere and stores its result at `result_path`.
std::string job_line(const std::vector<std::string>& arguments, const std::string& result_path,
                     const std::string& fingerprint);

// In each form of a report, whatever comes from a model stays text.
std::string to_markdown(const Report& report);
bool names_a_report(const std::string& path);  // Whether it ends in .md, .json, .xml or .html.
void write_reports(const Report& report, std::span<const std::string> paths);  // All, or none.

}  // namespace onnxc::tools::suite
