// ONNX Runtime's GroupQueryAttention: causal attention over a cache in which each row of the batch
// has its own length. The cache may grow with each run, have a fixed size, or hold only a window.
#pragma once

#include "frontend/importer/node.h"

namespace onnxc::frontend {

Values group_query_attention(Node& node);

}  // namespace onnxc::frontend
