// The functions of OnnxMlirRuntime.h for tensors and lists. A null handle reads as an empty one.
#include "api/stub/om_tensor.h"

#include <algorithm>
#include <cstdlib>
#include <exception>

#include "base/support/checked.h"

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
