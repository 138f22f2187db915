// Reads ONNX Runtime's graphs. Weights are borrowed, and last only as long as the graph does.
#pragma once

#include <vector>

#include "onnx/model.h"
#include "ort/ort_api.h"

namespace onnxc::ort {

// The model has the graph's nodes, in order, and its outputs. Its initializers are the constant
// ones that those use. It lists no inputs: `value_info` has the types of all values. An attribute
// that cannot be read is of Type::Undefined.
onnx::Model read_graph(Api api, const OrtGraph* graph);

onnx::Node read_node(Api api, const OrtNode* node);
std::vector<const OrtNode*> nodes_of(Api api, const OrtGraph* graph);
std::vector<onnx::ValueInfo> inputs_of(Api api, const OrtGraph* graph);
std::vector<onnx::ValueInfo> inputs_of(Api api, const OrtNode* node);
std::vector<onnx::ValueInfo> outputs_of(Api api, const OrtNode* node);

}  // namespace onnxc::ort
