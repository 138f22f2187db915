// One layer in ONNX nodes that round as opt/precision/apply.h does.
#pragma once

#include <string>

#include "api/compile/qdq/node_writer.h"
#include "opt/precision/layers.h"

namespace onnxc::api {

// Writes what takes the place of `node`, a MatMul, a Gemm or a Conv. Returns false, having written
// nothing, if the layer stays as it is.
bool write_layer(NodeWriter& writer, const onnx::Node& node, const opt::Layer& layer,
                 const opt::LayerPrecision& chosen, int64_t opset);

// What the other users of a layer's shared input `x` read.
std::string write_shared_input(NodeWriter& writer, const std::string& x, const opt::Layer& layer,
                               const opt::Calibration& calibration);

}  // namespace onnxc::api
