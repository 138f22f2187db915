// Chooses the nodes that the provider takes, and groups them into as few graphs as can be.
//
//   a -> Custom -> b -> c        ->   {a, d}, {b, c}
//   a -> d ------------^
//
// No path leads out of a group and back into it. Only tensors leave a group, as ONNX Runtime needs.
// A QuantizeLinear stays with the node before it, and a DequantizeLinear with the node after it.
#pragma once

#include <string>
#include <vector>

#include "frontend/importer/catalog.h"
#include "frontend/onnx/model.h"

namespace onnxc::ort {

struct Partition {
  std::vector<std::vector<size_t>> groups;  // Of the numbers of nodes.
  std::vector<std::string> reasons;         // For each node, why it is left out; or empty.
};

struct PartitionRules {
  bool cpu_fallback = true;    // If so, what ONNX Runtime does much sooner is left to it too.
  bool gives_captures = true;  // Whether a fused node gets the values that only its bodies read.
};

// `model` is as `read_graph` gives it, and `reasons` has those that are known beforehand.
Partition partition(const onnx::Model& model, std::vector<std::string> reasons,
                    PartitionRules rules);

// Why the node's operator, or one in its bodies, is none that onnxc can be given; or empty.
std::string why_unknown(const onnx::Node& node, const frontend::Catalog& catalog);

}  // namespace onnxc::ort
