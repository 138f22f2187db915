// The flags of `onnxc suite`, under its own names and the SHARK suite's.
#include <algorithm>

#include "base/support/limits.h"
#include "base/support/text.h"
#include "tools/cli/flags.h"
#include "tools/suite/report.h"

namespace onnxc::tools::cli {
namespace {

using namespace api::field;
using api::Setting;

// The flags of these groups are passed on to each job.
constexpr const char* kTryingGroup = "Trying them";
constexpr const char* kEnginesGroup = "Other engines";

api::Field stages(suite::Stages& stages) {
  const auto parse = [&stages](const Setting& names) {
    for (const std::string_view name : split(names.value, ",")) {
      const std::optional<suite::Stage> stage = suite::stage_named(name);
      if (!stage)
        names.reject("setup, import, compilation, gold, inference, comparison or benchmark");
      stages.insert(*stage);
    }
  };
  return each("STAGE...", parse, [&stages] {
    Words names;
    for (const suite::Stage stage : stages) names.emplace_back(name_of(stage));
    return Words{join(names, ",")};
  });
}

// In MB, or with a unit: 500, 500M, 4G, 4GB.
int64_t megabytes(const Setting& setting) {
  const std::string& text = setting.value;
  const size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string unit = lower_case(text.substr(end));
  const bool large = unit == "g" || unit == "gb";
  const double size = parse_number<double>(text.substr(0, end)).value_or(0) * (large ? 1024 : 1);
  if (size < 1 || size > 1e9 || (!large && !unit.empty() && unit != "m" && unit != "mb"))
    setting.reject("megabytes, or a size such as 4G");
  return static_cast<int64_t>(size);
}

void add_choosing(CommandFlags& flags, suite::Options& o) {
  flags.group = "Choosing models";
  flags.add("-t,--test-filter", text(o.filter, "REGEX"), "Models whose names start with a match");
  flags.add("--testsfile,--tests-file", text(o.tests_file, "FILE"), "Models that FILE lists");
  flags.add("--test", texts(o.names, "NAME"), "The model of that name");
  flags.add("-g,--groups", text(o.group, "FOLDER"), "Models below a folder of that name");
  const auto set_shard = [&o](const Setting& shard) {
    const std::string& text = shard.value;
    const size_t slash = text.find('/');
    o.shard = parse_number<int>(text.substr(0, slash)).value_or(0);
    o.shard_count =
        slash == std::string::npos ? 0 : parse_number<int>(text.substr(slash + 1)).value_or(0);
    if (o.shard < 1 || o.shard > o.shard_count) shard.reject("K/N, with K from 1 to N");
  };
  flags.add("--shard", each("K/N", set_shard), "Every Nth of them, from the Kth");
  flags.add("-j,--jobs", count(o.jobs, 0, kMaxThreads),
            "Models at once; 0 takes the CPUs, or 1 with --benchmark");
}

void add_trying(CommandFlags& flags, suite::JobOptions& job) {
  flags.group = kTryingGroup;
  const auto set_engine = [&job](const Setting& name) {
    const std::optional<suite::Engine> engine = suite::engine_named(name.value);
    if (!engine) name.reject("onnxc, provider, onnxruntime or iree");
    job.engine = *engine;
  };
  const auto engine = [&job] { return Words{std::string(name_of(job.engine))}; };
  flags.add("-m,--engine,--mode", each("NAME", set_engine, engine),
            "onnxc (the default), provider, onnxruntime or iree");
  flags.add("--stages", stages(job.asked), "Only these stages, and those that they need")
      .takes_several = true;
  flags.add("--skip-stages", stages(job.skipped), "Not these, nor those that need them")
      .takes_several = true;
  flags.add("--benchmark", toggle(job.benchmark), "Time each model that passes");
  flags.add("--seconds", number(job.benchmark_seconds, "S"), "How long to time each for");
  flags.add("--atol", number(job.absolute_tolerance), "The absolute tolerance");
  flags.add("--rtol", number(job.relative_tolerance), "The relative tolerance");
  const auto set_tolerances = [&job](const Setting& both) {
    const size_t comma = both.value.find(',');
    job.absolute_tolerance = Setting{both.name, both.value.substr(0, comma)}.number();
    job.relative_tolerance = Setting{both.name, both.value.substr(comma + 1)}.number();
  };
  flags.add("--tolerance", each("ATOL RTOL", set_tolerances), "Both of those");
  flags.add("--timeout", number(job.timeout, "S"), "The time limit for each model");
  flags.add("--memory-limit",
            each(
                "MB", [&job](const Setting& mb) { job.memory_mb = megabytes(mb); },
                count(job.memory_mb).print),
            "The memory limit for each (a job's share)");
  flags.add("--threads", count(job.threads, 0, kMaxThreads),
            "Threads for each; 0 is a job's share");
  flags.add("--reference", choice(job.gold_from_evaluator, {"onnxruntime", "evaluator"}),
            "What computes gold that is not stored");
  flags.add("--get-metadata", toggle(job.count_operators),
            "Count each model's operators, in the JSON report");
  flags.add("--option", texts(job.settings, "NAME=VALUE"), "An option of onnxc's compiler");
  const auto option = [&job](const char* name, const char* form) {
    return each(form, [&job, name](const Setting& given) {
      job.settings.push_back(name + ('=' + given.value));
    });
  };
  flags.add("--offload", option("offload", "NAME"), "Hand a back end what it takes");
  flags.add("--target", option("target", "NAME"), "The CPU or GPU to compile for");
  flags.add("--precision", option("precision", "NAME"), "As the option");
  flags.add("--shared-memory", option("shared_memory", "BYTES"), "As the option");
  flags.add("-d,--device", text(job.device, "NAME"), "onnxc's device, such as cuda, or IREE's");
}

void add_references(CommandFlags& flags, suite::JobOptions& job) {
  flags.group = kEnginesGroup;
  IreeOptions& iree = job.iree;
  flags.add("--python", text(job.python, "FILE"),
            "A Python that has the other engines ($ONNXC_PYTHON, or python3)");
  flags.add("-b,--backend", text(iree.backend, "NAME"), "IREE's target back end");
  flags.add("-c,--target-chip", text(iree.target_cpu, "NAME"), "IREE's target CPU");
  flags
      .add("-a,--iree-compile-args", texts(iree.compile_flags, "FLAG..."),
           "For iree-compile; the hyphens may be left out")
      .takes_several = true;
  // These change nothing here: made-up inputs are always the same, and IREE does its own lowering.
  const api::Field ignored = {.parse = [](const Setting&) {}, .arity = api::Field::Arity::Toggle};
  flags.add("--load-inputs,--torchtolinalg", ignored, "").group = "";
}

void add_keeping(CommandFlags& flags, SuiteArguments& arguments) {
  flags.group = "Keeping results";
  suite::Options& o = arguments.options;
  flags.add("-r,--run-dir,--rundirectory", text(o.run_folder, "DIR"), "For results and files");
  const auto set_cleanup = [&o](const Setting& level) {
    o.cleanup = static_cast<suite::Cleanup>(level.index_in({"0", "1", "2", "3", "4"}));
  };
  flags.add("--cleanup", {"LEVEL", set_cleanup},
            "From 0, keep all files, to 4, keep none (only a failure's)");
  const auto keep_logs = [&o](const Setting& on) {
    if (on.flag()) o.cleanup = suite::Cleanup::AllButLogs;
  };
  flags.add("--no-artifacts", {.parse = keep_logs, .arity = api::Field::Arity::Toggle},
            "As --cleanup 3");
  flags.add("--resume", toggle(o.resume), "Use the stored results, even of a run that finished");
  flags.add("--restart", toggle(o.restart), "Use none, even of a run that did not").excludes =
      "--resume";
  flags.add("--list-jobs", toggle(arguments.list_jobs),
            "Begin a run, but only print its jobs, for a cluster");
  flags.add("--work-folder", text(arguments.work_folder, "DIR"), "").group = "";
}

void add_reporting(CommandFlags& flags, SuiteArguments& arguments) {
  flags.group = "Reporting";
  suite::Options& o = arguments.options;
  const auto add_report = [&o](const Setting& path) {
    if (!suite::names_a_report(path.value))
      path.reject("a name that ends in .md, .json, .xml or .html");
    o.reports.push_back(path.value);
  };
  flags.add("--report,--report-file", each("FILE", add_report),
            "Write a report: .md, .json, .xml or .html");
  flags.add("--expected-failures", text(o.expected_failures_file, "FILE"),
            "Models that FILE lists may fail");
  flags.add("--baseline", text(o.baseline_file, "FILE"),
            "Fail only for what is worse than in this JSON report");
  flags.add("--slowdown", number(o.slowdown), "A model has slowed if it takes X times as long");
  flags.add("-v,--verbose", toggle(arguments.verbose), "Print each model's result as it comes");
}

}  // namespace

void add_suite_flags(CommandFlags& flags, SuiteArguments& arguments) {
  suite::Options& options = arguments.options;
  flags.add("DIR", text(options.folder, ""), "A folder of models, or a manifest").is_required =
      true;
  add_choosing(flags, options);
  add_trying(flags, options.job);
  add_references(flags, options.job);
  add_keeping(flags, arguments);
  add_reporting(flags, arguments);
}

Words job_flags(const CommandFlags& parsed) {
  Words words;
  for (const Flag& flag : parsed.flags) {
    if (flag.group != kTryingGroup && flag.group != kEnginesGroup) continue;
    const std::string name(split(flag.names.substr(flag.names.find("--")), ",").front());
    if (flag.field.print() != flag.defaults) flag.field.print_as_flag(name, words);
  }
  return words;
}

}  // namespace onnxc::tools::cli
