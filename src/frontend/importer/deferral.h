// Leaves a node to the run, when its definition needs ranks or axes that are not known before.
//
// The Deferred primitive holds a model of that one node. Its operands are the node's, and the
// values that the node's bodies capture. No operator has a second rule for the types of its
// results: they come from trials of its definition on made-up operands of each likely rank. A
// result keeps its rank if all trials that succeed agree on it.
#pragma once

#include <string>

#include "frontend/importer/importer.h"

namespace onnxc::frontend {

Values defer_node(Importer& importer, const Site& site, const std::string& reason);

}  // namespace onnxc::frontend
