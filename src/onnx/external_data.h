// The files beside a model that hold its weights.
//
// A model must not be able to read other files: with links followed, each has to lie under the
// model's folder. If the model is itself a link, its target's folder counts too, as the Hugging
// Face cache needs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "support/file.h"

namespace onnxc::onnx {

// Bytes, and what keeps them alive.
struct OwnedBytes {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

class ExternalData {
 public:
  explicit ExternalData(std::string model_path) : model_path_(std::move(model_path)) {}

  // Opens each file once. Throws Kind::ExternalData, with `user` as the sentence's subject.
  OwnedBytes read(const std::string& location, int64_t offset, int64_t size, std::string_view user);
  // Whether `path` names, by any link, a file that has been read.
  bool has_read(const std::string& path) const;
  const std::string& model_path() const { return model_path_; }

 private:
  std::shared_ptr<const MappedFile> open(const std::string& location, std::string_view user);

  std::string model_path_;
  std::unordered_map<std::string, std::shared_ptr<const MappedFile>> by_location_;
  std::unordered_map<std::string, std::shared_ptr<const MappedFile>> by_real_path_;
  size_t mapping_count_ = 0;
};

struct Model;

// As `read_model` of onnx/model.h, for a caller that asks which files the model needs.
Model read_model(ExternalData& files);

}  // namespace onnxc::onnx
