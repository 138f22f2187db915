// TypeProto: the declared type and shape of a value.
#include "frontend/onnx/tensor_proto.h"

#include <fmt/core.h>

#include "base/support/diagnostic.h"
#include "frontend/onnx/schema.h"
#include "frontend/onnx/wire.h"

namespace onnxc::frontend::onnx {
namespace {

constexpr size_t kMaxContainerDepth = 16;

Dimension parse_dimension(std::string_view message) {
  Dimension dimension;
  for (FieldReader field(message); field.next();) {
    if (field.number() == DimensionField::kName) dimension.name = field.bytes();
    if (field.number() == DimensionField::kValue && field.integer() >= 0)
      dimension.value = field.integer();
  }
  return dimension;
}

std::vector<Dimension> parse_shape(std::string_view message) {
  std::vector<Dimension> shape;
  for (FieldReader field(message); field.next();)
    if (field.number() == ShapeField::kDimension) shape.push_back(parse_dimension(field.bytes()));
  return shape;
}

void parse_tensor_type(std::string_view message, ValueType& type) {
  for (FieldReader field(message); field.next();) {
    if (field.number() == TensorTypeField::kElementType)
      type.dtype = dtype_from_onnx(field.integer());
    if (field.number() == TensorTypeField::kShape) type.shape = parse_shape(field.bytes());
  }
}

// Adds the container to `type`, and returns the type of its items.
std::string_view parse_container_type(std::string_view message, Container container,
                                      ValueType& type) {
  if (type.containers.size() == kMaxContainerDepth) {
    throw Error(Kind::LimitExceeded,
                fmt::format("a type nests containers more than {} deep", kMaxContainerDepth));
  }
  type.containers.push_back(container);
  const bool is_map = container == Container::Map;
  std::string_view item;
  for (FieldReader field(message); field.next();) {
    if (field.number() == (is_map ? MapTypeField::kValue : ContainerTypeField::kItem))
      item = field.bytes();
    if (is_map && field.number() == MapTypeField::kKey)
      type.key = dtype_from_onnx(field.integer()).value_or(type.key);
  }
  return item;
}

uint32_t field_of(Container container) {
  switch (container) {
    case Container::Sequence:
      return TypeField::kSequence;
    case Container::Optional:
      return TypeField::kOptional;
    case Container::Map:
      return TypeField::kMap;
  }
  ONNXC_UNREACHABLE();
}

// Reads the outermost level into `type`, and returns the next: nothing after a tensor.
std::string_view parse_level(std::string_view message, ValueType& type) {
  for (FieldReader field(message); field.next();) {
    for (const Container container : {Container::Sequence, Container::Optional, Container::Map}) {
      if (field.number() == field_of(container))
        return parse_container_type(field.bytes(), container, type);
    }
    if (field.number() == TypeField::kTensor || field.number() == TypeField::kSparseTensor)
      parse_tensor_type(field.bytes(), type);
  }
  return {};
}

std::string serialize_shape(const std::vector<Dimension>& shape) {
  FieldWriter message;
  for (const Dimension& dimension : shape) {
    FieldWriter entry;
    if (dimension.value) {
      entry.add_integer(DimensionField::kValue, *dimension.value);
    } else {
      entry.add_unless_empty(DimensionField::kName, dimension.name);
    }
    message.add_bytes(ShapeField::kDimension, entry.finish());
  }
  return message.finish();
}

std::string serialize_tensor_type(const ValueType& type) {
  FieldWriter tensor;
  if (type.dtype)
    tensor.add_integer(TensorTypeField::kElementType, static_cast<int64_t>(*type.dtype));
  if (type.shape) tensor.add_bytes(TensorTypeField::kShape, serialize_shape(*type.shape));
  FieldWriter message;
  message.add_unless_empty(TypeField::kTensor, tensor.finish());
  return message.finish();
}

std::string serialize_container_type(Container container, DType key, std::string_view item) {
  FieldWriter inner;
  if (container == Container::Map) {
    inner.add_integer(MapTypeField::kKey, static_cast<int64_t>(key));
    inner.add_bytes(MapTypeField::kValue, item);
  } else {
    inner.add_bytes(ContainerTypeField::kItem, item);
  }
  FieldWriter message;
  message.add_bytes(field_of(container), inner.finish());
  return message.finish();
}

}  // namespace

ValueType parse_type(std::string_view message) {
  ValueType type;
  while (!message.empty()) message = parse_level(message, type);
  return type;
}

std::string serialize_type(const ValueType& type) {
  std::string message = serialize_tensor_type(type);
  for (size_t level = type.containers.size(); level-- > 0;)
    message = serialize_container_type(type.containers[level], type.key, message);
  return message;
}

}  // namespace onnxc::frontend::onnx
