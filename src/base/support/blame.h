// Says where in the model onnxc met a fault of its own.
#pragma once

#include <fmt/core.h>

#include "base/support/diagnostic.h"

namespace onnxc::inline base {

inline InternalError at_node(const InternalError& error, const SourceNode& node) {
  return InternalError{fmt::format("{}, at node '{}' ({}, opset {})", error.what(),
                                   printable(node.name), printable(node.op_type), node.opset)};
}

}  // namespace onnxc::inline base
