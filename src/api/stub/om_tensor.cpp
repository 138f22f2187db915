// The functions of OnnxMlirRuntime.h for tensors and lists. A null handle reads as an empty one.
#include "api/stub/om_tensor.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <limits>
#include <new>
#include <string>
#include <string_view>

#include "base/support/checked.h"
#include "base/support/diagnostic.h"
#include "base/tensor/spec.h"

const int OM_DATA_TYPE_SIZE[] = {0, 4,  1, 1, 2, 2, 4, 8, sizeof(char*), 1, 2, 8, 4, 8,
                                 8, 16, 2, 1, 1, 1, 1, 1};
const char* OM_DATA_TYPE_NAME[] = {
    "undefined",       "float",    "uint8_t",      "int8_t",         "uint16_t",
    "int16_t",         "int32_t",  "int64_t",      "const char *",   "_Bool",
    "_Float16",        "double",   "uint32_t",     "uint64_t",       "_Complex float",
    "_Complex double", "bfloat16", "FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2",
    "UINT4",           "INT4"};

namespace {

constexpr int64_t kAlignment = 64;

int64_t width_of(OM_DATA_TYPE type) {
  return static_cast<size_t>(type) < std::size(OM_DATA_TYPE_SIZE) ? OM_DATA_TYPE_SIZE[type] : 0;
}

}  // namespace

OMTensor* omTensorCreateWithOwnership(void* data, const int64_t* shape, int64_t rank,
                                      OM_DATA_TYPE type, int64_t owning) {
  if (rank < 0 || (rank > 0 && shape == nullptr)) return nullptr;
  try {
    OMTensor tensor = {
        data, {shape, shape + rank}, std::vector<int64_t>(rank, 1), type, owning != 0};
    onnxc::element_count(tensor.shape);  // For its checks.
    for (int64_t axis = rank - 1; axis > 0; --axis)
      tensor.strides[axis - 1] = tensor.strides[axis] * shape[axis];
    return new OMTensor(std::move(tensor));
  } catch (const std::exception&) {
    return nullptr;
  }
}

OMTensor* omTensorCreate(void* data, const int64_t* shape, int64_t rank, OM_DATA_TYPE type) {
  return omTensorCreateWithOwnership(data, shape, rank, type, 0);
}

OMTensor* omTensorCreateEmpty(const int64_t* shape, int64_t rank, OM_DATA_TYPE type) {
  onnxc::api::stub::OwnedTensor tensor(omTensorCreateWithOwnership(nullptr, shape, rank, type, 1));
  const int64_t bytes = std::max<int64_t>(omTensorGetBufferSize(tensor.get()), 1);
  return tensor && ::posix_memalign(&tensor->data, kAlignment, bytes) == 0 ? tensor.release()
                                                                           : nullptr;
}

void omTensorDestroy(OMTensor* tensor) {
  if (tensor != nullptr && tensor->owning) std::free(tensor->data);
  delete tensor;
}

void* omTensorGetDataPtr(const OMTensor* tensor) {
  return tensor == nullptr ? nullptr : tensor->data;
}

void* omTensorGetAllocatedPtr(const OMTensor* tensor) { return omTensorGetDataPtr(tensor); }

const int64_t* omTensorGetShape(const OMTensor* tensor) {
  return tensor == nullptr ? nullptr : tensor->shape.data();
}

void omTensorSetShape(OMTensor* tensor, const int64_t* shape) {
  if (tensor != nullptr && shape != nullptr)
    std::copy_n(shape, tensor->shape.size(), tensor->shape.begin());
}

const int64_t* omTensorGetStrides(const OMTensor* tensor) {
  return tensor == nullptr ? nullptr : tensor->strides.data();
}

void omTensorSetStrides(OMTensor* tensor, const int64_t* in_elements) {
  if (tensor != nullptr && in_elements != nullptr)
    std::copy_n(in_elements, tensor->strides.size(), tensor->strides.begin());
}

void omTensorSetStridesWithPyArrayStrides(OMTensor* tensor, const int64_t* in_bytes) {
  if (tensor == nullptr || in_bytes == nullptr) return;
  for (int64_t& stride : tensor->strides)
    stride = *in_bytes++ / std::max<int64_t>(width_of(tensor->type), 1);
}

OM_DATA_TYPE omTensorGetDataType(const OMTensor* tensor) {
  return tensor == nullptr ? ONNX_TYPE_UNDEFINED : tensor->type;
}

void omTensorSetDataType(OMTensor* tensor, OM_DATA_TYPE type) {
  if (tensor != nullptr) tensor->type = type;
}

int64_t omTensorGetRank(const OMTensor* tensor) {
  return tensor == nullptr ? 0 : std::ssize(tensor->shape);
}

int64_t omTensorGetNumElems(const OMTensor* tensor) {
  if (tensor == nullptr) return 0;
  int64_t count = 1;
  for (const int64_t extent : tensor->shape) count = onnxc::saturating_multiply(count, extent);
  return count;
}

int64_t omTensorGetBufferSize(const OMTensor* tensor) {
  return onnxc::saturating_multiply(omTensorGetNumElems(tensor),
                                    width_of(omTensorGetDataType(tensor)));
}

int64_t omTensorGetOwning(const OMTensor* tensor) {
  return tensor != nullptr && tensor->owning ? 1 : 0;
}

void omTensorSetOwning(OMTensor* tensor, int64_t owning) {
  if (tensor != nullptr) tensor->owning = owning != 0;
}

OMTensorList* omTensorListCreate(OMTensor** tensors, int64_t count) {
  if (count < 0 || (count > 0 && tensors == nullptr)) return nullptr;
  try {
    return new OMTensorList{{tensors, tensors + count}};
  } catch (const std::exception&) {
    return nullptr;
  }
}

void omTensorListDestroy(OMTensorList* list) {
  if (list != nullptr) std::for_each(list->tensors.begin(), list->tensors.end(), omTensorDestroy);
  delete list;
}

void omTensorListDestroyShallow(OMTensorList* list) { delete list; }

int64_t omTensorListGetSize(const OMTensorList* list) {
  return list == nullptr ? 0 : std::ssize(list->tensors);
}

OMTensor** omTensorListGetOmtArray(const OMTensorList* list) {
  return list == nullptr ? nullptr : const_cast<OMTensor**>(list->tensors.data());
}

OMTensor* omTensorListGetOmtByIndex(const OMTensorList* list, int64_t index) {
  return index >= 0 && index < omTensorListGetSize(list) ? list->tensors[index] : nullptr;
}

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
