// Runs the steps of a program that are not generated code.
#pragma once

#include "ir/evaluator/evaluate.h"
#include "runtime/exec/program.h"

namespace onnxc::frontend {

// Imports a deferred subgraph with the real shapes and evaluates it, remembering recent graphs.
RunDeferred deferred_evaluator();

// Runs an Evaluate step's IR in the evaluator, and a CallLibrary step's kernel directly.
runtime::Fallback evaluator_fallback();

}  // namespace onnxc::frontend
