// The files beside a model that hold its weights.
//
// A model must not be able to read other files: with links followed, each has to lie under the
// model's folder. If the model is itself a link, its target's folder counts too, and in the
// Hugging Face cache so do the blobs of the model's repository.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/support/file.h"

namespace onnxc::frontend::onnx {

// Bytes, and what keeps them alive.
struct OwnedBytes {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

using FilesByName = std::unordered_map<std::string, std::shared_ptr<const MappedFile>>;

class ExternalData {
 public:
  // `model_path` is empty for a model in memory, and "FOLDER/." for one whose data is elsewhere.
  // `given` stand for the files at those locations.
  explicit ExternalData(std::string model_path, FilesByName given = {})
      : model_path_(std::move(model_path)), given_(std::move(given)) {}

  // Opens each file once. Throws Kind::ExternalData, with `user` as the sentence's subject.
  OwnedBytes read(const std::string& location, int64_t offset, int64_t size, std::string_view user);
  std::vector<std::string> real_paths() const;  // Of all files that have been read.

  // The file that each location led to, in order of first use.
  const std::vector<std::shared_ptr<const MappedFile>>& used() const { return used_; }

 private:
  std::shared_ptr<const MappedFile> open(const std::string& location, std::string_view user);

  std::string model_path_;
  FilesByName given_;
  FilesByName by_location_;
  FilesByName by_real_path_;
  std::vector<std::shared_ptr<const MappedFile>> used_;
  size_t mapping_count_ = 0;
  int64_t copied_bytes_ = 0;
};

}  // namespace onnxc::frontend::onnx
