// onnx-mlir's tensors and lists, and how they become and come from the runtime's.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "OnnxMlirRuntime.h"
#include "base/tensor/tensor.h"

struct OMTensor {
  void* data = nullptr;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  // In elements.
  OM_DATA_TYPE type = ONNX_TYPE_UNDEFINED;
  bool owning = false;
};

struct OMTensorList {
  std::vector<OMTensor*> tensors;
};

namespace onnxc::api::stub {

struct DestroyTensor {
  void operator()(OMTensor* tensor) const { omTensorDestroy(tensor); }
};
using OwnedTensor = std::unique_ptr<OMTensor, DestroyTensor>;

// All of these throw Error.
// Borrows the elements if they are dense and of whole bytes. Says what is wrong with "it".
Tensor to_tensor(const OMTensor* tensor);
OwnedTensor allocate_tensor(DType dtype, std::span<const int64_t> extents);
OwnedTensor copy_of(const Tensor& tensor);

}  // namespace onnxc::api::stub
