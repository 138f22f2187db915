// Turns an ONNX model into primitives, by calling the definition of each node's operator.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "frontend/onnx/model.h"
#include "ir/graph.h"

namespace onnxc::frontend {

struct ImportOptions {
  std::vector<std::pair<std::string, Extents>> shapes;  // Fixes the shape of an input.
  std::vector<std::pair<std::string, int64_t>> dims;    // Fixes every input dimension of a name.
  std::vector<std::string> kept_inputs;  // Inputs with initializers that a run may override.
  // Inputs whose memory a run may write, so that a cache is updated where it lies. The caller must
  // give each memory of its own.
  std::vector<std::string> overwritten_inputs;
};

// Goes on after an error, and throws one Error with every independent one. The graph keeps the
// model's mapped files alive.
std::unique_ptr<Graph> import_model(const onnx::Model& model, const ImportOptions& options);

}  // namespace onnxc::frontend
