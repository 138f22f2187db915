// Opens MODEL, which is an ONNX model or a program, and prepares all that a run of it needs.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "api/compile/model.h"
#include "tools/cli/arguments.h"

namespace onnxc::tools::cli {

// Whether MODEL is to be read as a program. If so, throws UsageError for any compile flag.
// Both of these throw it if -o or --trace names one of MODEL's files.
bool names_program(const Arguments& arguments);
onnx::ModelFiles read_model(const Arguments& arguments);

// Reads MODEL, and shows the progress of any long compile that `use` makes.
void with_model(const Arguments& arguments, const std::function<void(api::Model&)>& use);

// In the plan's order; none if not given.
using InputSet = std::vector<std::optional<RuntimeValue>>;

struct Invocation {
  std::shared_ptr<const api::Session> session;
  std::vector<InputSet> input_sets;  // At least one.
  bool compiled = false;             // If not, MODEL was a program.
  bool cached = false;               // MODEL was a model, and its program came from the cache.
  double seconds = 0;                // To compile the model, or to load the program.
  std::vector<runtime::ValuePlace> places;  // For --trace, of a model.
};

// Reads the inputs first: those that override an initializer change what is compiled.
Invocation prepare_invocation(Arguments arguments);

}  // namespace onnxc::tools::cli
