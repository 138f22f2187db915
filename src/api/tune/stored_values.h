// The inputs or the outputs of each sample. Once they are large, they go to a file with no name.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/support/posix.h"
#include "base/tensor/runtime_value.h"

namespace onnxc::api::tuning {

class StoredValues {
 public:
  void add(const std::vector<RuntimeValue>& values);  // Throws Kind::WriteFailed.
  std::vector<RuntimeValue> at(size_t sample) const;  // Threads may call it at once.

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
