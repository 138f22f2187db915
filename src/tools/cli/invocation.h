// All that `run` and `bench` need for a call: the program, its inputs and its threads.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "runtime/exec/program.h"
#include "runtime/format/value_place.h"
#include "tools/cli/arguments.h"

namespace onnxc::tools::cli {

using InputSet =
    std::vector<std::optional<RuntimeValue>>;  // In the plan's order; none if not given.

struct Invocation {
  std::shared_ptr<const runtime::Program> program;
  std::vector<InputSet> input_sets;  // At least one.
  std::shared_ptr<ThreadPool> pool;
  bool compiled = false;                 // If not, MODEL was a program.
  bool cached = false;                   // MODEL was a model, and its program came from the cache.
  double seconds = 0;                    // To compile the model, or to load the program.
  std::vector<plan::ValuePlace> places;  // For --trace, of a model.
};

// Reads the inputs first: those that override an initializer change what is compiled.
Invocation prepare_invocation(const Arguments& arguments);

}  // namespace onnxc::tools::cli
