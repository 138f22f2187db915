// TensorProto and SparseTensorProto, and the TypeProto that declares a value. Elements stay in
// place wherever the file has them as memory does: in raw data, packed floats and external files.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "frontend/onnx/external_data.h"
#include "frontend/onnx/model.h"

namespace onnxc::frontend::onnx {

// Where the elements of a file's tensors lie.
struct TensorStorage {
  std::shared_ptr<const void> owner;  // Of the message's bytes.
  ExternalData& external;
};

// `role` is what errors call the tensor, before its name: "initializer".
NamedTensor parse_tensor(std::string_view message, const TensorStorage& storage,
                         std::string_view role);
NamedTensor parse_sparse_tensor(std::string_view message, const TensorStorage& storage,
                                std::string_view role);  // Gives the dense tensor.

std::string serialize_tensor(std::string_view name, const Tensor& tensor);

// Declarations are hints, so an element type that onnxc does not know is read as none.
ValueType parse_type(std::string_view message);

std::string serialize_type(const ValueType& type);

}  // namespace onnxc::frontend::onnx
