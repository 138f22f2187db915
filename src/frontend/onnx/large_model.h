// Writes a model of any size so that other tools can read it. They read no message of 2 GB.
#pragma once

#include <cstdint>
#include <string>

#include "base/support/file_group.h"
#include "frontend/onnx/model.h"

namespace onnxc::frontend::onnx {

// If the main graph's initializers have over `most_inside` bytes, the large ones become external
// data, at `path` with ".data" added. Throws Kind::WriteFailed.
void write_model_file(FileGroup& files, const Model& model, const std::string& path,
                      int64_t most_inside = 1'900'000'000);

}  // namespace onnxc::frontend::onnx
