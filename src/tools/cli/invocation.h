// Opens MODEL, which is an ONNX model or a program, and prepares all that a run of it needs.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "frontend/onnx/model_files.h"
#include "runtime/exec/program.h"
#include "runtime/format/executable.h"
#include "tools/cli/arguments.h"

namespace onnxc::tools::cli {

bool is_named_onnx(const std::string& path);

// Whether MODEL is to be read as a program. If so, throws UsageError for any compile flag.
bool names_program(const Arguments& arguments);

// Throws UsageError if -o or --trace names a file of its external data.
onnx::ModelFiles read_model_to_keep(const Arguments& arguments);

using InputSet =
    std::vector<std::optional<RuntimeValue>>;  // In the plan's order; none if not given.

struct Invocation {
  std::shared_ptr<const runtime::Program> program;
  std::vector<InputSet> input_sets;  // At least one.
  std::shared_ptr<ThreadPool> pool;
  bool compiled = false;  // If not, MODEL was a program.
  bool cached = false;    // MODEL was a model, and its program came from the cache.
  double seconds = 0;     // To compile the model, or to load the program.
  std::vector<runtime::ValuePlace> places;  // For --trace, of a model.
};

// Reads the inputs first: those that override an initializer change what is compiled.
Invocation prepare_invocation(const Arguments& arguments);

}  // namespace onnxc::tools::cli
