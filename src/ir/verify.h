// The verifier: checks that a graph is well formed.
#pragma once

#include <functional>
#include <string_view>

#include "ir/graph.h"

namespace onnxc::inline ir {

// Throws InternalError, naming the primitive, if the graph breaks a rule of ir/primitive.h.
//
// Only what has to run is checked. Dimensions that should be equal pass if the merges make them so,
// or if a guard constrains them and they are not certain to differ.
void verify(const Graph& graph);

// The same for the type rule of one primitive. `agree` says whether two dimensions may be taken as
// equal.
void verify_type(const Graph& graph, ValueId id, const std::function<bool(Dim, Dim)>& agree);

// Throws InternalError, naming the primitive and what it `needs`, unless `holds`.
void check_rule(const Graph& graph, ValueId id, bool holds, std::string_view needs);

}  // namespace onnxc::inline ir
