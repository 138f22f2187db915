// Runs the steps of a program that are not generated code.
#pragma once

#include "ir/evaluator/evaluate.h"
#include "runtime/exec/program.h"

namespace onnxc::frontend {

// Defines a deferred region with the real shapes and evaluates it, remembering recent definitions.
RunDeferred deferred_evaluator();

// Parses the step's IR and runs it in the evaluator.
runtime::Fallback evaluator_fallback();

}  // namespace onnxc::frontend
