// Between onnx-mlir's tensors and the runtime's; and omTensorPrint, which prints as that does.
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <new>
#include <string>
#include <string_view>

#include "api/stub/om_tensor.h"
#include "base/support/diagnostic.h"
#include "base/tensor/spec.h"

namespace onnxc::api::stub {
namespace {

DType dtype_of(OM_DATA_TYPE type) {
  if (type == ONNX_TYPE_UINT4) return DType::U4;
  if (type == ONNX_TYPE_INT4) return DType::I4;
  if (type > ONNX_TYPE_UNDEFINED && type < ONNX_TYPE_UINT4) return static_cast<DType>(type);
  throw Error(Kind::BadInput,
              fmt::format("no element type has the number {}", static_cast<int>(type)));
}

OM_DATA_TYPE om_type_of(DType dtype) {
  if (dtype == DType::U4) return ONNX_TYPE_UINT4;
  if (dtype == DType::I4) return ONNX_TYPE_INT4;
  if (dtype <= DType::F8E5M2) return static_cast<OM_DATA_TYPE>(dtype);
  throw Error({.kind = Kind::UnsupportedType,
               .message = fmt::format("onnx-mlir's interface has no type {}", name_of(dtype)),
               .advice = "Call this library through onnxc.h."});
}

// A byte for each element, as onnx-mlir holds those of 4 bits.
DType unpacked(DType dtype) {
  if (dtype == DType::U4) return DType::U8;
  return dtype == DType::I4 ? DType::I8 : dtype;
}

Tensor converted(const Tensor& tensor, DType dtype) {
  return tensor.dtype() == dtype
             ? tensor
             : Tensor::of_integers(dtype, tensor.extents(), tensor.to_integers());
}

bool is_dense(const OMTensor& tensor) {
  int64_t stride = 1;
  for (size_t axis = tensor.shape.size(); axis-- > 0; stride *= tensor.shape[axis])
    if (tensor.shape[axis] > 1 && tensor.strides[axis] != stride) return false;
  return true;
}

// Of an element, counted in row-major order.
const std::byte* address_of(const OMTensor& tensor, int64_t element) {
  int64_t offset = 0;
  for (size_t axis = tensor.shape.size(); axis-- > 0; element /= tensor.shape[axis])
    offset += (element % tensor.shape[axis]) * tensor.strides[axis];
  return static_cast<const std::byte*>(tensor.data) + (offset * getDataTypeSize(tensor.type));
}

Tensor gathered(const OMTensor& tensor, DType dtype) {
  Tensor dense = Tensor::uninitialized(dtype, tensor.shape);
  const int64_t width = getDataTypeSize(tensor.type);
  for (int64_t i = 0; i < dense.size(); ++i) {
    if (dtype != DType::String) {
      std::memcpy(dense.mutable_bytes() + (i * width), address_of(tensor, i), width);
      continue;
    }
    const char* text = *reinterpret_cast<const char* const*>(address_of(tensor, i));
    if (text == nullptr)
      throw Error(Kind::BadInput, fmt::format("its string {} is a null pointer", i));
    dense.mutable_elements<std::string>()[i] = text;
  }
  return dense;
}

// The pointers, and then the characters, in one block that the caller can free.
void fill_strings(OMTensor& to, std::span<const std::string> strings) {
  size_t bytes = strings.size() * sizeof(char*);
  for (const std::string& text : strings) bytes += text.size() + 1;
  void* block = std::realloc(to.data, bytes + 1);
  if (block == nullptr) throw std::bad_alloc();
  to.data = block;
  auto** pointer = static_cast<char**>(block);
  auto* next = reinterpret_cast<char*>(pointer + strings.size());
  for (const std::string& text : strings) {
    *pointer++ = next;
    next = std::copy_n(text.c_str(), text.size() + 1, next);
  }
}

std::string expanded(std::string_view message, const OMTensor* tensor) {
  std::string text;
  bool showed_tensor = false;
  for (; !message.empty() && !message.starts_with("%e"); message.remove_prefix(1)) {
    if (!message.starts_with("%t") && !message.starts_with("%s") && !message.starts_with("%d")) {
      text += message.front();
      continue;
    }
    message.remove_prefix(1);
    const Tensor shown = to_tensor(tensor);
    text += message.front() == 'd' ? to_spec(shown, std::numeric_limits<int64_t>::max())
                                   : describe(shown);
    showed_tensor = true;
  }
  return showed_tensor ? text + '\n' : text;
}

}  // namespace

Tensor to_tensor(const OMTensor* tensor) {
  if (tensor == nullptr) throw Error(Kind::BadInput, "it is a null pointer");
  const DType dtype = dtype_of(tensor->type);
  if (element_count(tensor->shape) != 0 && tensor->data == nullptr)
    throw Error(Kind::BadInput, "its data is a null pointer");
  const DType stored = unpacked(dtype);
  return converted(is_dense(*tensor) && dtype != DType::String
                       ? Tensor::borrow(stored, tensor->shape, tensor->data, nullptr)
                       : gathered(*tensor, stored),
                   dtype);
}

OwnedTensor allocate_tensor(DType dtype, std::span<const int64_t> extents) {
  OwnedTensor tensor(omTensorCreateEmpty(extents.data(), std::ssize(extents), om_type_of(dtype)));
  if (!tensor) throw Error(Kind::OutOfMemory, "cannot allocate " + describe(dtype, extents));
  return tensor;
}

OwnedTensor copy_of(const Tensor& tensor) {
  OwnedTensor copy = allocate_tensor(tensor.dtype(), tensor.extents());
  if (tensor.dtype() == DType::String) {
    fill_strings(*copy, tensor.elements<std::string>());
  } else {
    const Tensor stored = converted(tensor, unpacked(tensor.dtype()));
    std::copy_n(stored.bytes(), stored.byte_size(), static_cast<std::byte*>(copy->data));
  }
  return copy;
}

}  // namespace onnxc::api::stub

void omTensorPrint(const char* message, const OMTensor* tensor) {
  try {
    if (message != nullptr) std::fputs(onnxc::api::stub::expanded(message, tensor).c_str(), stdout);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "omTensorPrint: %s\n", error.what());
  }
}
