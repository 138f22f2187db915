// The inputs and outputs of a model, as it declares them and as the options narrow them.
//
// Only the types of inputs are believed, since a run checks them. Two dimensions of one name need
// not be equal, so each dynamic dimension gets a symbol of its own.
#pragma once

#include <vector>

#include "frontend/importer/faults.h"
#include "frontend/importer/import.h"
#include "frontend/onnx/model.h"

namespace onnxc::frontend {

// Adds the graph's inputs and their ports. Gives a value for each input of `main`, which is null
// where an initializer stands in. If an input has no type or an option is wrong, it throws all
// faults.
std::vector<Value> define_inputs(Graph& graph, const onnx::Graph& main,
                                 const ImportOptions& options, Faults& faults);

Port output_port(const onnx::ValueInfo& output, const Type& inferred);

}  // namespace onnxc::frontend
