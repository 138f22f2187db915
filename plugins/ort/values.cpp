#include "ort/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace onnxc::ort {
namespace {

// ONNX Runtime numbers the types as ONNX does up to f4e2m1, and later ones in its own order.
std::optional<DType> dtype_of(ONNXTensorElementDataType type) {
  const auto number = static_cast<int64_t>(type);
  if (number <= ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1) return dtype_from_onnx(number);
  if (number == ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2) return DType::U2;
  if (number == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2) return DType::I2;
  if (number == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2 + 1) return DType::F8E8M0;  // From 1.25 on.
  return std::nullopt;
}

void read_tensor_type(Api api, const OrtTensorTypeAndShapeInfo* info, onnx::ValueType& type) {
  type.dtype = dtype_of(api.get<ONNXTensorElementDataType>(api->GetTensorElementType, info));
  if (!api->TensorTypeAndShape_HasShape(info)) return;
  const auto rank = api.get<size_t>(api->GetDimensionsCount, info);
  Extents extents(rank);
  std::vector<const char*> names(rank);
  api.check(api->GetDimensions(info, extents.data(), rank));
  api.check(api->GetSymbolicDimensions(info, names.data(), rank));
  type.shape.emplace();
  for (size_t axis = 0; axis < rank; ++axis) {
    type.shape->push_back({extents[axis] < 0 ? std::nullopt : std::optional(extents[axis]),
                           names[axis] == nullptr ? "" : names[axis]});
  }
}

onnx::ValueType holding(Api api, Container container, OrtTypeInfo* item) {
  const std::unique_ptr<OrtTypeInfo, void (*)(OrtTypeInfo*)> owned(item, api->ReleaseTypeInfo);
  onnx::ValueType type = read_type(api, item);
  type.containers.insert(type.containers.begin(), container);
  return type;
}

Tensor read_strings(Api api, const OrtValue* value, Extents extents) {
  std::vector<std::string> strings(element_count(extents));
  for (size_t i = 0; i < strings.size(); ++i) {
    strings[i].resize(api.get<size_t>(api->GetStringTensorElementLength, value, i));
    api.check(api->GetStringTensorElement(value, strings[i].size(), i, strings[i].data()));
  }
  return Tensor::of_strings(std::move(extents), std::move(strings));
}

RuntimeValue read_value(Api api, const OrtValue* value, std::shared_ptr<const void> owner) {
  const auto kind = api.get<ONNXType>(api->GetValueType, value);
  if (kind == ONNX_TYPE_TENSOR) return read_tensor(api, value, std::move(owner));
  auto* allocator = api.get<OrtAllocator*>(api->GetAllocatorWithDefaultOptions);
  std::vector<RuntimeValue> items(api.get<size_t>(api->GetValueCount, value));
  for (int i = 0; i < std::ssize(items); ++i) {
    const auto item = own(api, api.get<OrtValue*>(api->GetValue, value, i, allocator));
    items[i] = read_value(api, item.get(), item);
  }
  return kind == ONNX_TYPE_MAP ? RuntimeValue::map(items.at(0).tensor(), items.at(1).tensor())
                               : RuntimeValue::sequence(std::move(items));
}

}  // namespace

onnx::ValueType read_type(Api api, const OrtTypeInfo* info) {
  onnx::ValueType type;
  if (info == nullptr) return type;
  const auto kind = api.get<ONNXType>(api->GetOnnxTypeFromTypeInfo, info);
  if (kind == ONNX_TYPE_TENSOR) {
    read_tensor_type(
        api, api.get<const OrtTensorTypeAndShapeInfo*>(api->CastTypeInfoToTensorInfo, info), type);
  } else if (kind == ONNX_TYPE_SEQUENCE) {
    const auto* sequence =
        api.get<const OrtSequenceTypeInfo*>(api->CastTypeInfoToSequenceTypeInfo, info);
    type = holding(api, Container::Sequence,
                   api.get<OrtTypeInfo*>(api->GetSequenceElementType, sequence));
  } else if (kind == ONNX_TYPE_OPTIONAL) {
    const auto* optional =
        api.get<const OrtOptionalTypeInfo*>(api->CastTypeInfoToOptionalTypeInfo, info);
    type = holding(api, Container::Optional,
                   api.get<OrtTypeInfo*>(api->GetOptionalContainedTypeInfo, optional));
  } else if (kind == ONNX_TYPE_MAP) {
    const auto* map = api.get<const OrtMapTypeInfo*>(api->CastTypeInfoToMapTypeInfo, info);
    type = holding(api, Container::Map, api.get<OrtTypeInfo*>(api->GetMapValueType, map));
    type.key =
        dtype_of(api.get<ONNXTensorElementDataType>(api->GetMapKeyType, map)).value_or(type.key);
  }
  return type;
}

Tensor read_tensor(Api api, const OrtValue* value, std::shared_ptr<const void> owner) {
  ONNXTensorElementDataType type = {};
  const int64_t* shape = nullptr;
  const auto rank =
      api.get<size_t>(api->GetTensorElementTypeAndShapeDataReference, value, &type, &shape);
  const std::optional<DType> dtype = dtype_of(type);
  if (!dtype) {
    throw Error(Kind::UnsupportedType, fmt::format("ONNX Runtime's element type {} is unknown here",
                                                   static_cast<int>(type)));
  }
  if (*dtype == DType::String) return read_strings(api, value, {shape, shape + rank});
  return Tensor::borrow(*dtype, {shape, shape + rank},
                        api.get<const void*>(api->GetTensorData, value), std::move(owner));
}

std::optional<RuntimeValue> read_input(Api api, const OrtValue* value) {
  if (value == nullptr || api.get<int>(api->HasValue, value) == 0) return std::nullopt;
  return read_value(api, value, nullptr);
}

std::shared_ptr<OrtValue> own(Api api, OrtValue* value) { return {value, api->ReleaseValue}; }

void write_strings(Api api, const Tensor& strings, OrtValue* to) {
  size_t index = 0;
  for (const std::string& text : strings.elements<std::string>()) {
    std::copy(text.begin(), text.end(),
              api.get<char*>(api->GetResizedStringTensorElementBuffer, to, index++, text.size()));
  }
}

}  // namespace onnxc::ort
