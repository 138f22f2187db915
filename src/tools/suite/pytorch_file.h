// The tensors in a file from `torch.save`, read without running any of its pickle.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "frontend/onnx/model.h"

namespace onnxc::tools::suite {

// In order, from any nesting of lists, tuples and dicts. Those in a dict are named by their keys.
// Throws Error, naming the file.
std::vector<onnx::NamedTensor> read_pytorch_file(const std::string& path);

// The same, from the archive's files by their names below its top folder. Names no file.
std::vector<onnx::NamedTensor> pytorch_tensors(std::map<std::string, std::string> files);

}  // namespace onnxc::tools::suite
