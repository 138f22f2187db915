// What became of one model, and why.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tools/references/process.h"
#include "tools/suite/options.h"

namespace onnxc::tools::suite {

struct JobError {
  std::string cause;  // Without what differs from model to model: names, sizes and paths.
  std::string op_type;
  std::string node;
  std::string message;
};

struct Result {
  std::optional<Stage> stage;    // Where it failed. None for a pass.
  std::vector<JobError> errors;  // One for each cause.
  std::string gold;              // "stored", "onnxruntime" or "evaluator"; empty if there was none.
  std::string gold_reason;       // Why ONNX Runtime gave none, if it was asked.
  std::set<std::string> random_outputs;    // Checked only for their types, and for being finite.
  std::set<std::string> nan_outputs;       // Mostly NaN, as their gold is.
  std::set<std::string> empty_outputs;     // In every data set.
  bool revision_unchecked = false;         // See ProvidedFiles.
  std::vector<std::string> file_versions;  // Likewise; empty for local files.
  std::optional<double> time_ms;
  std::map<std::string, int64_t> operators;
  std::string fingerprint;  // Of the files and the options.
};

// As JSON, in records.cpp.
void write_result(const std::string& path, const Result& result);
std::optional<Result> try_to_read_result(const std::string& path);

// The exception that is being handled, as causes that models can share.
std::vector<JobError> current_errors();

// For a model's process that did not come to its end.
JobError error_of(const ProcessResult& ended, double timeout);

}  // namespace onnxc::tools::suite
