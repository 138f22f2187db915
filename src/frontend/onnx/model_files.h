// Reads and writes the files of a model: its own, and those of its external data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/support/file.h"
#include "frontend/onnx/external_data.h"
#include "frontend/onnx/model.h"

namespace onnxc::frontend::onnx {

// A model with the files that it was read from, for whoever must tell it from every other.
struct ModelFiles {
  Model model;
  std::vector<std::shared_ptr<const MappedFile>> files;  // Its own, then those of external data.
  // For each location that the model names, in order of first use, which of `files` it led to.
  std::vector<size_t> file_of_location;
  std::vector<std::string> data_paths;  // Of the external data, in no order.
  std::string path;                     // Its own; empty if it came from memory.
};

// What the caller has in place of the model's own weights.
struct Substitutes {
  std::string data_folder;  // Of the external data, if it is not the model's.
  FilesByName data_files;   // By the location that the model gives.
  // By the name of an initializer or of a Constant's output, in any graph. Others are not used.
  std::map<std::string, Tensor, std::less<>> constants;
};

std::shared_ptr<const MappedFile> open_model(const std::string& path);
ModelFiles read_model_files(const std::string& path);  // As `read_model` does.
// `path` is where `file` came from. Without one, this does as `parse_model` does.
ModelFiles parse_model_file(const std::shared_ptr<const MappedFile>& file,
                            const std::string& path = "", const Substitutes& substitutes = {});
// For a model that was built in memory. Its tensors stand as files of their own.
ModelFiles as_files(Model model);

// Other tools read no message of 2 GB. So if the main graph's initializers have over `most_inside`
// bytes, the large ones become external data, at `path` with ".data" added. Throws WriteFailed.
void write_model_file(FileGroup& files, const Model& model, const std::string& path,
                      int64_t most_inside = 1'900'000'000);

}  // namespace onnxc::frontend::onnx
