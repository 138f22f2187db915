// The typing rules of the primitives.
#pragma once

#include <functional>
#include <string_view>

#include "ir/graph.h"

namespace onnxc::inline ir {

// Throws InternalError, naming the primitive and the rule, unless `holds`.
void check_rule(const Graph& graph, ValueId id, bool holds, std::string_view rule);

// `agree` says whether two dimensions may be taken as equal.
void verify_types(const Graph& graph, ValueId id, const std::function<bool(Dim, Dim)>& agree);

}  // namespace onnxc::inline ir
