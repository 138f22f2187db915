#include "frontend/onnx/value_file.h"

#include <fmt/core.h>

#include <utility>
#include <vector>

#include "base/support/diagnostic.h"
#include "base/support/file.h"
#include "base/tensor/rows.h"
#include "frontend/onnx/schema.h"
#include "frontend/onnx/tensor_proto.h"
#include "frontend/onnx/wire.h"

namespace onnxc::frontend::onnx {
namespace {

using Containers = std::span<const Container>;

struct MessageKind {
  std::string_view name;
  uint32_t field;  // Where a sequence or an optional keeps such items.
};

MessageKind kind_of(Containers containers) {
  if (containers.empty()) return {"TensorProto", ContainerField::kTensor};
  switch (containers.front()) {
    case Container::Sequence:
      return {"SequenceProto", ContainerField::kSequence};
    case Container::Optional:
      return {"OptionalProto", ContainerField::kOptional};
    case Container::Map:
      return {"MapProto", ContainerField::kMap};
  }
  ONNXC_UNREACHABLE();
}

[[noreturn]] void fail(std::string message) {
  throw Error(Kind::BadTensorFile, std::move(message));
}

NamedValue parse_value(std::string_view message, Containers containers,
                       const TensorStorage& storage);

NamedValue parse_items(std::string_view message, Container container, Containers inner,
                       const TensorStorage& storage) {
  const MessageKind wanted = kind_of(inner);
  std::string name;
  std::vector<RuntimeValue> items;
  for (FieldReader field(message); field.next();) {
    const uint32_t number = field.number();
    if (number == ContainerField::kName) {
      name = field.bytes();
    } else if (number == wanted.field) {
      items.push_back(parse_value(field.bytes(), inner, storage).value);
    } else if (number == ContainerField::kSparseTensor && inner.empty()) {
      items.emplace_back(parse_sparse_tensor(field.bytes(), storage, "the tensor").tensor);
    } else if (number != ContainerField::kItemType) {
      fail(fmt::format("it holds something other than {} items", wanted.name));
    }
  }
  if (container == Container::Sequence) return {name, RuntimeValue::sequence(std::move(items))};
  if (items.size() > 1) fail(fmt::format("an optional holds {} items", items.size()));
  return {name, items.empty() ? RuntimeValue::none() : RuntimeValue::some(items.front())};
}

// A MapProto keeps each value in a tensor of its own. Without any, their type is lost.
Tensor join_values(std::span<const RuntimeValue> values) {
  if (values.empty()) return {};
  Tensor joined = Tensor::uninitialized(values.front().tensor().dtype(), {std::ssize(values)});
  for (int64_t i = 0; i < joined.size(); ++i) {
    const Tensor& value = values[i].tensor();
    if (value.size() != 1 || value.dtype() != joined.dtype())
      fail(fmt::format("a map of single {} values holds {}", name_of(joined.dtype()),
                       describe(value)));
    copy_elements(joined, i, value, 0, 1);
  }
  return joined;
}

NamedValue parse_map(std::string_view message, const TensorStorage& storage) {
  std::string name;
  std::optional<DType> key_type;
  std::vector<int64_t> integers;
  std::vector<std::string> strings;
  std::string_view values_message;
  for (FieldReader field(message); field.next();) {
    if (field.number() == MapField::kName) name = field.bytes();
    if (field.number() == MapField::kKeyType) key_type = dtype_from_onnx(field.integer());
    if (field.number() == MapField::kKeys) field.append_to(integers);
    if (field.number() == MapField::kStringKeys) strings.emplace_back(field.bytes());
    if (field.number() == MapField::kValues) values_message = field.bytes();
  }
  if (!key_type || (key_type != DType::String && !is_integer(*key_type)))
    fail("a map's keys are neither integers nor strings");
  const Tensor keys = key_type == DType::String
                          ? Tensor::of_strings({std::ssize(strings)}, strings)
                          : Tensor::of_integers(*key_type, {std::ssize(integers)}, integers);
  const Tensor values =
      join_values(parse_items(values_message, Container::Sequence, {}, storage).value.items());
  if (keys.size() != values.size())
    fail(fmt::format("a map has {} keys and {} values", keys.size(), values.size()));
  return {name, RuntimeValue::map(keys, values)};
}

NamedValue parse_value(std::string_view message, Containers containers,
                       const TensorStorage& storage) {
  if (containers.empty()) {
    const NamedTensor named = parse_tensor(message, storage, "the tensor");
    return {named.name, named.tensor.aligned()};
  }
  if (containers.front() == Container::Map) return parse_map(message, storage);
  return parse_items(message, containers.front(), containers.subspan(1), storage);
}

std::string serialize_items(std::string_view name, std::span<const RuntimeValue> items,
                            Containers inner) {
  const uint32_t field = kind_of(inner).field;
  FieldWriter message;
  message.add_unless_empty(ContainerField::kName, name);
  message.add_integer(ContainerField::kItemType, field - 2);
  for (const RuntimeValue& item : items) message.add_bytes(field, serialize_value("", item, inner));
  return message.finish();
}

std::string serialize_map(std::string_view name, const Tensor& keys, const Tensor& values) {
  FieldWriter message;
  message.add_unless_empty(MapField::kName, name);
  message.add_integer(MapField::kKeyType, static_cast<int64_t>(keys.dtype()));
  if (keys.dtype() == DType::String) {
    for (const std::string& key : keys.elements<std::string>())
      message.add_bytes(MapField::kStringKeys, key);
  } else {
    for (const int64_t key : keys.to_integers()) message.add_integer(MapField::kKeys, key);
  }
  std::vector<RuntimeValue> scalars;
  for (int64_t i = 0; i < values.size(); ++i) {
    Tensor scalar = Tensor::uninitialized(values.dtype(), {});
    copy_elements(scalar, 0, values, i, 1);
    scalars.emplace_back(std::move(scalar));
  }
  message.add_bytes(MapField::kValues, serialize_items("", scalars, {}));
  return message.finish();
}

}  // namespace

std::string serialize_value(std::string_view name, const RuntimeValue& value,
                            Containers containers) {
  if (containers.empty()) return serialize_tensor(name, value.tensor());
  ONNXC_CHECK(value.is(containers.front()));
  const std::span<const RuntimeValue> items = value.items();
  if (value.is(Container::Map)) return serialize_map(name, items[0].tensor(), items[1].tensor());
  return serialize_items(name, items, containers.subspan(1));
}

NamedValue parse_value(std::string_view message, Containers containers) {
  ExternalData none("");
  return parse_value(message, containers, {.external = none});
}

NamedValue read_value_file(const std::string& path, std::span<const Container> containers) {
  try {
    const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
    if (file->text().empty() && containers.empty()) fail("it is empty");
    ExternalData external(path);
    return parse_value(file->text(), containers, {.owner = file, .external = external});
  } catch (const Error& error) {
    Diagnostic diagnostic = reading_error(error, path, Kind::BadTensorFile).diagnostics().front();
    diagnostic.expected = fmt::format("an ONNX {}", kind_of(containers).name);
    throw Error(std::move(diagnostic));
  }
}

}  // namespace onnxc::frontend::onnx
