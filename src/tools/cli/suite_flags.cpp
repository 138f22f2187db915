#include "tools/cli/suite_flags.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <cmath>

#include "base/support/limits.h"
#include "base/support/text.h"
#include "tools/cli/arguments.h"
#include "tools/suite/report.h"

namespace onnxc::tools::cli {
namespace {

double amount(std::string_view flag, const std::string& text) {
  const double value = parse_number<double>(text).value_or(-1);
  if (!std::isfinite(value) || value < 0)
    throw UsageError(fmt::format("{}: '{}' is not a number from 0 up", flag, text));
  return value;
}

void add_stages(suite::Stages& stages, const std::string& names) {
  for (const std::string_view name : split(names, ",")) {
    const std::optional<suite::Stage> stage = suite::stage_named(name);
    if (!stage) {
      throw UsageError(
          fmt::format("there is no stage '{}': they are setup, import, compilation, gold, "
                      "inference, comparison and benchmark",
                      name));
    }
    stages.insert(*stage);
  }
}

void set_shard(suite::Options& options, const std::string& text) {
  const size_t slash = text.find('/');
  options.shard = parse_number<int>(text.substr(0, slash)).value_or(0);
  options.shard_count =
      slash == std::string::npos ? 0 : parse_number<int>(text.substr(slash + 1)).value_or(0);
  if (options.shard < 1 || options.shard > options.shard_count)
    throw UsageError(fmt::format("--shard takes the form 1/4, from 1/4 to 4/4, not '{}'", text));
}

// In MB, or with a unit: 500, 500M, 4G, 4GB.
int64_t megabytes(const std::string& text) {
  const size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string unit = lower_case(text.substr(end));
  const bool large = unit == "g" || unit == "gb";
  const double size = parse_number<double>(text.substr(0, end)).value_or(0) * (large ? 1024 : 1);
  if (size < 1 || size > 1e9 || (!large && !unit.empty() && unit != "m" && unit != "mb"))
    throw UsageError(
        fmt::format("--memory-limit takes megabytes, or a size such as 4G, not '{}'", text));
  return static_cast<int64_t>(size);
}

class SuiteFlags {
 public:
  SuiteFlags(CLI::App& app, SuiteArguments& arguments)
      : app_(app), arguments_(arguments), options_(arguments.options), job_(options_.job) {
    app_.add_option("DIR", options_.folder, "A folder of models, or a manifest")->required();
    app_.add_option("--flagfile", "Read more flags from FILE, one on each line")->type_name("FILE");
    choosing();
    trying();
    peers();
    keeping();
    reporting();
  }

 private:
  using Take = std::function<void(const std::string&)>;

  void choosing() {
    group_ = "Choosing models";
    value("-t,--test-filter", options_.filter, "REGEX", "Those whose names start with a match");
    value("--testsfile,--tests-file", options_.tests_file, "FILE", "Those that FILE lists");
    each("--test", "NAME", "That one",
         [&names = options_.names](const std::string& name) { names.push_back(name); });
    value("-g,--groups", options_.group, "FOLDER", "Those below a folder of that name");
    each("--shard", "K/N", "Every Nth of them, from the Kth",
         [&o = options_](const std::string& text) { set_shard(o, text); });
  }

  void trying() {
    group_ = "Trying them";
    suite::JobOptions& t = job_;
    each("-m,--engine,--mode", "NAME", "onnxc (the default), provider, onnxruntime or iree",
         [&t](const std::string& name) {
           const std::optional<suite::Engine> engine = suite::engine_named(name);
           if (!engine)
             throw UsageError(fmt::format(
                 "there is no engine '{}': they are onnxc, provider, onnxruntime and iree", name));
           t.engine = *engine;
         });
    many("--stages", "STAGE...", "Only these, and those that they need",
         [&t](const std::string& names) { add_stages(t.asked, names); });
    many("--skip-stages", "STAGE...", "Not these, nor those that need them",
         [&t](const std::string& names) { add_stages(t.skipped, names); });
    toggle("--benchmark", t.benchmark, "Time each model that passes");
    number("--seconds", t.benchmark_seconds, "S", "For this long (1)");
    number("--atol", t.absolute_tolerance, "X", "The absolute tolerance (0.001)");
    number("--rtol", t.relative_tolerance, "X", "The relative tolerance (0.001)");
    each("--tolerance", "ATOL RTOL", "Both of those", [&t](const std::string& both) {
      const size_t comma = both.find(',');
      t.absolute_tolerance = amount("--tolerance", both.substr(0, comma));
      t.relative_tolerance = amount("--tolerance", both.substr(comma + 1));
    });
    each("--reference", "NAME", "For gold that is not stored: onnxruntime, or evaluator",
         [&t](const std::string& name) { t.gold_from_evaluator = name == "evaluator"; })
        ->check(CLI::IsMember({"onnxruntime", "evaluator"}).description(""));
    number("--timeout", t.timeout, "S", "The time limit for each model (600)");
    each("--memory-limit", "MB", "The memory limit for each (a job's share)",
         [&t](const std::string& text) { t.memory_mb = megabytes(text); });
    count("-j,--jobs", options_.jobs, "Models at once (the CPUs; 1 with --benchmark)");
    count("--threads", t.threads, "Threads for each (a job's share)");
    each("--option", "NAME=VALUE", "An option of onnxc's compiler",
         [&t](const std::string& setting) { t.settings.push_back(setting); });
    each("--offload", "NAME", "Hand a back end what it takes",
         [&t](const std::string& name) { t.settings.push_back("offload=" + name); });
    toggle("--get-metadata", t.count_operators, "Count each model's operators, in the JSON report");
  }

  void peers() {
    group_ = "Peers";
    IreeOptions& iree = job_.iree;
    value("--python", job_.python, "FILE", "A Python that has them ($ONNXC_PYTHON, or python3)");
    value("-d,--device", iree.device, "NAME", "IREE's device (local-task)");
    value("-b,--backend", iree.backend, "NAME", "IREE's target back end (llvm-cpu)");
    value("-c,--target-chip", iree.target_cpu, "NAME", "IREE's target CPU (host)");
    many("-a,--iree-compile-args", "FLAG...", "For iree-compile; the hyphens may be left out",
         [&iree](const std::string& flag) { iree.compile_flags.push_back(flag); });
    // These change nothing here: made-up inputs are always the same, and IREE does its own
    // lowering.
    app_.add_flag("--load-inputs,--torchtolinalg")->group("");
  }

  void keeping() {
    group_ = "Keeping results";
    suite::Options& o = options_;
    value("-r,--run-dir,--rundirectory", o.run_folder, "DIR", "For results and files (test-run)");
    app_.add_option_function<int>(
            "--cleanup", [&o](int level) { o.cleanup = static_cast<suite::Cleanup>(level); },
            "From 0, keep all files, to 4, keep none (only a failure's)")
        ->check(CLI::Range(0, 4).description(""))
        ->type_name("LEVEL")
        ->group(group_)
        ->take_last();
    app_.add_flag_callback(
            "--no-artifacts", [&o] { o.cleanup = suite::Cleanup::AllButLogs; }, "As --cleanup 3")
        ->group(group_);
    toggle("--resume", o.resume, "Use the stored results, even of a run that finished");
    toggle("--restart", o.restart, "Use none, even of a run that did not")->excludes("--resume");
    toggle("--list-jobs", arguments_.list_jobs,
           "Begin a run, but only print its jobs, for a cluster");
    app_.add_option("--work-folder", arguments_.work_folder)->group("");
  }

  void reporting() {
    group_ = "Reporting";
    const auto add_report = [&reports = options_.reports](const std::string& path) {
      if (!suite::names_a_report(path))
        throw UsageError(
            fmt::format("the report '{}' must end in .md, .json, .xml or .html", path));
      reports.push_back(path);
    };
    each("--report,--report-file", "FILE", "Write a report: .md, .json, .xml or .html", add_report);
    value("--expected-failures", options_.expected_failures_file, "FILE",
          "Those that FILE lists may fail");
    value("--baseline", options_.baseline_file, "FILE",
          "Fail only for what is worse than in this JSON report");
    number("--slowdown", options_.slowdown, "X",
           "A model has slowed if it takes X times as long (1.2)");
    toggle("-v,--verbose", arguments_.verbose, "Print each model's result as it comes");
  }

  CLI::Option* each(const char* name, const char* form, const char* help, const Take& take) {
    const auto take_all = [take](const CLI::results_t& words) {
      for (const std::string& word : words) take(word);
      return true;
    };
    return app_.add_option(name, CLI::callback_t(take_all), help)
        ->type_name(form)
        ->group(group_)
        ->take_all();
  }

  void many(const char* name, const char* form, const char* help, const Take& take) {
    each(name, form, help, take)->expected(1, -1)->allow_extra_args();
  }

  void value(const char* name, std::string& to, const char* form, const char* help) {
    each(name, form, help, [&to](const std::string& text) { to = text; });
  }

  void number(const char* name, double& to, const char* form, const char* help) {
    each(name, form, help, [name, &to](const std::string& text) { to = amount(name, text); });
  }

  void count(const char* name, int& to, const char* help) {
    app_.add_option(name, to, help)
        ->check(CLI::Range(0, kMaxThreads).description(""))
        ->type_name("N")
        ->group(group_)
        ->take_last();
  }

  CLI::Option* toggle(const char* name, bool& on, const char* help) {
    return app_.add_flag(name, on, help)->group(group_);
  }

  CLI::App& app_;
  SuiteArguments& arguments_;
  suite::Options& options_;
  suite::JobOptions& job_;
  const char* group_ = "";
};

}  // namespace

void add_suite_command(CLI::App& app, Arguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("suite", "Run a folder of models, and sort out the failures");
  command.callback([&arguments] { arguments.command = Command::Suite; });
  arguments.suite = std::make_shared<SuiteArguments>();
  SuiteFlags(command, *arguments.suite);
}

}  // namespace onnxc::tools::cli
