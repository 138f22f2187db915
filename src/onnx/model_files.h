// A model with the files that it was read from, for whoever must tell it from every other.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "onnx/model.h"
#include "support/file.h"

namespace onnxc::onnx {

struct ModelFiles {
  Model model;
  std::vector<std::shared_ptr<const MappedFile>> files;  // Its own, then those of external data.
  // For each location that the model names, in order of first use, which of `files` it led to.
  std::vector<size_t> file_of_location;
  std::vector<std::string> data_paths;  // Of the external data, in no order.
  std::string path;                     // Its own; empty if it came from memory.
};

ModelFiles read_model_files(const std::string& path);                 // As `read_model` does.
ModelFiles parse_model_file(std::shared_ptr<const MappedFile> file);  // As `parse_model` does.
// For a model that was built in memory. Its initializers stand as files of their own.
ModelFiles as_files(Model model);

}  // namespace onnxc::onnx
