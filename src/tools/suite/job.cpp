// What one job does with its model.
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "api/compile/model.h"
#include "api/session/options.h"
#include "base/support/diagnostic.h"
#include "base/support/file.h"
#include "base/tensor/compare.h"
#include "base/tensor/raw.h"
#include "frontend/onnx/value_file.h"
#include "tools/inputs/graph_analysis.h"
#include "tools/inputs/made_up_inputs.h"
#include "tools/references/onnx_runtime.h"
#include "tools/suite/archive.h"
#include "tools/suite/data_set.h"
#include "tools/suite/download.h"
#include "tools/suite/engines.h"
#include "tools/suite/jobs.h"
#include "tools/suite/result.h"

namespace onnxc::tools::suite {
namespace {

namespace fs = std::filesystem;
using Form = Entry::Form;
using Rule = Tolerance::Rule;

Entry only_model_of_archive(const std::string& archive, const std::string& folder) {
  unpack(archive, folder);
  fs::remove(fs::path(folder) / "manifest.json");  // An archive cannot ask for downloads.
  std::vector<Entry> inside = find_entries(folder);
  std::erase_if(inside, [](const Entry& entry) { return entry.form == Form::Archive; });
  if (inside.size() == 1) return inside.front();
  std::vector<std::string> names;
  for (const Entry& entry : inside) names.push_back(entry.name);
  throw Error({.kind = Kind::NotOnnx,
               .message = fmt::format("the archive '{}' holds {} models, and not one", archive,
                                      inside.size()),
               .found = name_list(names),
               .advice = inside.empty() ? "" : "Unpack it, to have a row for each."});
}

// The cause and the message, if they differ.
std::optional<JobError> compare_to_gold(const RuntimeValue& actual, const Gold& gold,
                                        Tolerance tolerance) {
  constexpr double kTwoBfloat16Steps = 0x1p-6;  // ONNX's own runner allows them, whatever is asked.
  const auto error = [](std::string_view how, std::string message) {
    return JobError{.cause = fmt::format("an output {}", how), .message = std::move(message)};
  };
  if (tolerance.rule == Rule::Ignore || (gold.is_random && !actual.is_tensor()))
    return std::nullopt;
  if (!actual.is_tensor() || !gold.value.is_tensor()) {
    const auto message = mismatch(actual, gold.value, tolerance);
    return message ? std::optional(error("has wrong values", *message)) : std::nullopt;
  }
  const Tensor& found = actual.tensor();
  Tensor wanted = gold.value.tensor();
  if (gold.is_random && found.dtype() == wanted.dtype()) {
    if (is_finite(found) || !is_finite(wanted)) return std::nullopt;
    return error("is NaN or infinite", "not all values are finite");
  }
  if (gold.is_raw) {
    if (found.dtype() == DType::String || found.byte_size() != wanted.size())
      return error("has the wrong shape", fmt::format("it is {}, and the gold file has {} bytes",
                                                      describe(found), wanted.size()));
    wanted = from_raw_bytes(found.dtype(), found.extents(), raw_bytes(wanted));
  }
  if (wanted.dtype() == DType::BF16 && tolerance.rule == Rule::Elementwise &&
      tolerance.relative > 0)
    tolerance.relative = std::max(tolerance.relative, kTwoBfloat16Steps);
  const std::optional<Mismatch> difference = compare(found, wanted, tolerance);
  if (!difference) return std::nullopt;
  if (difference->is_of_form)
    return error(found.dtype() == wanted.dtype() ? "has the wrong shape" : "has the wrong type",
                 difference->text);
  return error(is_finite(wanted) && !is_finite(found) ? "is NaN or infinite" : "has wrong values",
               difference->text);
}

class Job {
 public:
  Job(Entry entry, const Options& options, std::string folder)
      : entry_(std::move(entry)),
        options_(options.job),
        folder_(std::move(folder)),
        keep_outputs_(options.cleanup && *options.cleanup < Cleanup::AllButLogs) {}

  Result run() && {
    for (const Stage stage : options_.stages()) {
      result_.stage = stage;
      write_result(folder_ + kProgressFile, result_);
      try {
        perform(stage);
      } catch (...) {
        result_.errors = current_errors();
      }
      if (result_.errors.empty()) continue;
      keep_evidence();
      return std::move(result_);
    }
    result_.stage.reset();
    return std::move(result_);
  }

 private:
  void perform(Stage stage) {
    switch (stage) {
      case Stage::Setup:
        return set_up();
      case Stage::Import:
        return import();
      case Stage::Compilation:
        return runner_->compile();
      case Stage::Gold:
        return find_gold();
      case Stage::Inference:
        return infer();
      case Stage::Comparison:
        return compare_outputs();
      case Stage::Benchmark:
        result_.time_ms = runner_->milliseconds(sets_.front().inputs, options_.benchmark_seconds);
        return;
    }
  }

  void set_up() {
    if (entry_.form == Form::Remote) {
      const ProvidedFiles files = provide_files(entry_.remote);
      result_.file_versions = files.versions;
      result_.revision_unchecked = files.unchecked;
      entry_.path = files.path;
      entry_.form = is_archive(entry_.path) ? Form::Archive : Form::Model;
    }
    if (entry_.form == Form::Archive)
      entry_ = only_model_of_archive(entry_.path, folder_ + "/unpacked");
    const std::vector<std::string> models =
        entry_.form == Form::Folder ? models_in(entry_.path) : std::vector{entry_.path};
    if (models.empty())
      throw Error(Kind::FileUnreadable,
                  fmt::format("'{}' has a data set, and no model", entry_.path));
    model_path_ = models.front();
    const std::string beside = fs::path(model_path_).parent_path();
    set_folders_ = data_sets_of(entry_);
    tolerances_ = read_tolerances(
        beside, {.absolute = options_.absolute_tolerance, .relative = options_.relative_tolerance});
  }

  void import() {
    source_ = onnx::read_model_files(model_path_);
    if (options_.count_operators)
      for (const onnx::Node& node : source_.model.graph.nodes) ++result_.operators[node.op_type];
    runner_ = make_runner(options_, source_, folder_);
    runner_->import();
  }

  void provide_inputs() {
    if (!sets_.empty()) return;
    for (const std::string& folder : set_folders_)
      sets_.push_back(read_data_set(folder, source_.model.graph));
    if (!sets_.empty()) return;
    const frontend::ImportOptions sizes =
        compiler_options(options_, source_.model.graph).compile.import;
    sets_.push_back({"made-up", make_up_inputs(source_.model, sizes)});
  }

  // None if it refuses the model, or if nobody has said where it is and it is not there.
  std::optional<std::vector<RuntimeValue>> ask_onnx_runtime(const GivenInputs& inputs) {
    try {
      return run_in_onnx_runtime({.python = options_.python,
                                  .model_path = model_path_,
                                  .folder = folder_,
                                  .inputs = {inputs},
                                  .threads = options_.threads})
          .outputs.front();
    } catch (const EngineMissing& missing) {
      if (!options_.python.empty() || python_for_engines() != kDefaultPython) throw;
      result_.gold_reason = missing.diagnostics().front().message;
    } catch (const EngineError& error) {
      if (error.cause() != EngineError::Cause::Refused) throw;
      result_.gold_reason = error.diagnostics().front().message;
    }
    return std::nullopt;
  }

  std::vector<RuntimeValue> compute_gold(const GivenInputs& inputs) {
    if (!options_.gold_from_evaluator) {
      if (result_.gold != "evaluator") result_.gold = "onnxruntime";  // The weakest of any set.
      if (auto outputs = ask_onnx_runtime(inputs)) return std::move(*outputs);
    }
    result_.gold = "evaluator";
    api::Model model(source_,
                     {.run = {.threads = 1}, .compile = {.optimize = false}, .cache = false});
    const auto session = model.session({.given_inputs = names_in({&inputs, 1})});
    return session->run(in_plan_order(session->plan(), inputs));
  }

  void find_gold() {
    provide_inputs();
    result_.gold = "stored";
    const onnx::Graph& graph = source_.model.graph;
    for (DataSet& set : sets_) {
      set.outputs.resize(graph.outputs.size());
      if (std::all_of(set.outputs.begin(), set.outputs.end(),
                      [](const auto& gold) { return gold.has_value(); }))
        continue;
      const std::vector<RuntimeValue> computed = compute_gold(set.inputs);
      const std::set<std::string> random = random_values(graph);
      for (size_t i = 0; i < computed.size(); ++i) {
        const bool is_random = random.contains(graph.outputs[i].name);
        if (set.outputs[i]) continue;
        set.outputs[i] = {.value = computed[i], .is_random = is_random, .is_computed = true};
        if (is_random) result_.random_outputs.insert(graph.outputs[i].name);
      }
    }
  }

  void infer() {
    provide_inputs();
    std::vector<GivenInputs> inputs;
    for (const DataSet& set : sets_) inputs.push_back(set.inputs);
    outputs_ = runner_->run(inputs);
    for (size_t set = 0; keep_outputs_ && set < sets_.size(); ++set) write_outputs(set);
  }

  void compare_outputs() {
    const std::vector<onnx::ValueInfo>& declared = source_.model.graph.outputs;
    for (size_t set = 0; set < sets_.size(); ++set) {
      for (size_t i = 0; i < declared.size(); ++i) {
        const Gold& gold = *sets_[set].outputs.at(i);
        const std::string& name = declared[i].name;
        const auto difference = compare_to_gold(outputs_[set].at(i), gold, tolerances_.of(name));
        if (!difference) continue;
        result_.errors = {{.cause = difference->cause,
                           .message = printable(fmt::format("{}, output '{}': {}", sets_[set].name,
                                                            name, difference->message))}};
        return write_outputs(set);
      }
    }
    for (size_t i = 0; i < declared.size(); ++i) weigh_agreement(i);
  }

  // How much it proves that an output equals its gold. Only stored gold can ask for NaN.
  void weigh_agreement(size_t output) {
    const std::string& name = source_.model.graph.outputs[output].name;
    if (tolerances_.of(name).rule == Rule::Ignore) return;
    bool is_empty = true;
    bool is_vacuous = true;
    for (size_t set = 0; set < sets_.size(); ++set) {
      const ElementCounts counts = count_non_finite(outputs_[set][output]);
      if (counts.is_mostly_nan()) result_.nan_outputs.insert(name);
      is_empty = is_empty && counts.elements == 0;
      is_vacuous = is_vacuous && counts.has_no_number() && sets_[set].outputs[output]->is_computed;
    }
    if (is_empty) result_.empty_outputs.insert(name);
    if (!is_vacuous || !result_.errors.empty()) return;
    result_.errors = {
        {.cause = "an output is all NaN, as its gold is",
         .message = printable(fmt::format(
             "{}, output '{}': both sides give NaN and no number, so nothing was compared",
             sets_.front().name, name))}};
  }

  void write_outputs(size_t set) const {
    const fs::path folder = fs::path(folder_) / sets_[set].name;
    make_folders(folder);
    for (size_t i = 0; i < outputs_[set].size(); ++i) {
      const auto& [name, type] = source_.model.graph.outputs[i];
      const RuntimeValue& value = outputs_[set][i];
      // A model need not declare its containers, or may declare them wrongly.
      if (type.containers.empty() ? value.is_tensor() : value.is(type.containers.front()))
        write_file(folder / fmt::format("output_{}.pb", i),
                   onnx::serialize_value(name, value, type.containers));
    }
  }

  // The inputs, in the form that `run`, `bisect` and `reduce` read.
  void keep_evidence() {
    if (!sets_.empty() && set_folders_.empty())
      for (JobError& error : result_.errors) error.message += "\n  the inputs were made up";
    for (const DataSet& set : sets_) {
      try {
        FileGroup files;
        write_inputs(files, source_.model.graph, set.inputs, fs::path(folder_) / set.name);
        files.commit();
      } catch (const std::exception&) {
        return;  // The result matters more.
      }
    }
  }

  Entry entry_;
  const JobOptions& options_;
  std::string folder_;
  bool keep_outputs_;  // Even those that match their gold.
  Result result_;
  std::string model_path_;
  std::vector<std::string> set_folders_;
  Tolerances tolerances_;
  onnx::ModelFiles source_;
  std::unique_ptr<Runner> runner_;
  std::vector<DataSet> sets_;
  std::vector<std::vector<RuntimeValue>> outputs_;
};

}  // namespace

void do_job(const Options& options, const std::string& work_folder) {
  const std::optional<Entry> entry = find_entry(options.folder, options.names.at(0));
  if (!entry) throw Error(Kind::FileUnreadable, fmt::format("'{}' is gone", options.names[0]));
  write_result(work_folder + kProgressFile, Job(*entry, options, work_folder).run());
}

}  // namespace onnxc::tools::suite
