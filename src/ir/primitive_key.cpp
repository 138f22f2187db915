#include "ir/primitive_key.h"

#include "ir/fields.h"

namespace onnxc::inline ir {
namespace {

constexpr int64_t kLargestComparedBytes = 512;

struct KeyWriter {
  std::string key;

  template <class Scalar>
    requires std::is_scalar_v<Scalar>
  void write(Scalar scalar) {
    key.append(reinterpret_cast<const char*>(&scalar), sizeof scalar);
  }

  template <class Items>
  void write_all(const Items& items) {
    write(items.size());
    for (const auto& item : items) write(item);
  }

  template <class Item>
  void write(const std::vector<Item>& items) {
    write_all(items);
  }

  void write(const std::string& text) {
    write(text.size());
    key += text;
  }

  void write(Dim dim) {
    write(dim.is_constant());
    dim.is_constant() ? write(dim.constant()) : write(static_cast<const void*>(dim.node()));
  }

  void write(const Tensor& tensor) {
    write(tensor.dtype());
    write(tensor.extents());
    if (tensor.byte_size() > kLargestComparedBytes) {
      write(static_cast<const void*>(tensor.bytes()));
    } else if (tensor.dtype() == DType::String) {
      write_all(tensor.elements<std::string>());
    } else if (tensor.size() > 0) {
      key.append(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
    }
  }

  void write(const Attributes::value_type& attribute) {
    write(attribute.first);
    write(attribute.second);
  }

  void write(const Type& type) {
    write(type.dtype);
    write(type.shape);
    write(type.ranked);
    write(type.vacant);
    write(type.containers);
    write(type.key);
  }
};

}  // namespace

std::string primitive_key(const Operation& operation, std::span<const ValueId> operands,
                          const Type& type) {
  KeyWriter writer;
  writer.write(static_cast<Op>(operation.index()));
  if (const auto* guard = std::get_if<Guard>(&operation)) {
    writer.write(guard->slack);  // A second guard of one slack could never be the one that fails.
  } else {
    for_each_field(operation, [&](std::string_view, const auto& field) { writer.write(field); });
    writer.write_all(operands);
    writer.write(type);
  }
  return std::move(writer.key);
}

}  // namespace onnxc::inline ir
