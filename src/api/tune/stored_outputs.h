// The float32 model's outputs for each sample. Once they are large, they go to a file with no name.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/support/posix.h"
#include "base/tensor/runtime_value.h"

namespace onnxc::api::tuning {

using Outputs = std::vector<RuntimeValue>;

class StoredOutputs {
 public:
  void add(const Outputs& outputs);  // Throws Kind::WriteFailed.
  Outputs at(size_t sample) const;

 private:
  struct Entry {
    RuntimeValue value;
    std::optional<int64_t> offset;  // In the file, of a tensor with the type and extents below.
    DType dtype = DType::F32;
    Extents extents;
  };

  int64_t write(const Tensor& tensor);

  std::vector<std::vector<Entry>> samples_;
  int64_t bytes_in_memory_ = 0;
  std::optional<Descriptor> file_;
  int64_t file_bytes_ = 0;
};

}  // namespace onnxc::api::tuning
