// Lowering: turns a fused graph into the steps of a plan, and lazy constants for its weights.
//
// Control flow, guards, library kernels and evaluated steps are the same on every target. Each
// kernel goes to the code generator.
#pragma once

#include <memory>
#include <vector>

#include "opt/code_generator.h"

namespace onnxc::opt {

// The executable has no code yet and its memory is not planned. Its weights keep the graph alive.
// `places`, if given, gets where each kernel leaves its results; that changes no step.
runtime::Executable lower(const FusedGraph& fused, CodeGenerator& generator,
                          std::vector<runtime::ValuePlace>* places = nullptr);

// One step, in which the evaluator runs the whole graph.
runtime::Executable lower_to_evaluator(const std::shared_ptr<const Graph>& graph);

}  // namespace onnxc::opt
