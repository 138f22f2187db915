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

#include "onnx/model.h"
#include "ops/catalog.h"

namespace onnxc::ort {

struct Partition {
  std::vector<std::vector<size_t>> groups;  // Of the numbers of nodes.
  std::vector<std::string> reasons;         // For each node, why it is left out; or empty.
};

// `model` is as `read_graph` gives it, and `reasons` has those that are known beforehand. With
// `cpu_fallback`, it also leaves what ONNX Runtime does much sooner.
Partition partition(const onnx::Model& model, std::vector<std::string> reasons, bool cpu_fallback);

// Why the node's operator, or one in its bodies, is none that onnxc can be given; or empty.
std::string why_unknown(const onnx::Node& node, const Catalog& catalog);

}  // namespace onnxc::ort
