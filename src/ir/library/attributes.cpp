#include "ir/library/attributes.h"

#include <fmt/core.h>

namespace onnxc::inline ir {

Attributes::value_type attribute(std::string name, int64_t value) {
  return {std::move(name), Tensor::of_integers(DType::I64, {}, {value})};
}

Attributes::value_type attribute(std::string name, DType dtype) {
  return attribute(std::move(name), static_cast<int64_t>(dtype));
}

const Tensor* find_attribute(const Attributes& attributes, std::string_view name) {
  for (const auto& [key, tensor] : attributes) {
    if (key == name) return &tensor;
  }
  return nullptr;
}

int64_t integer_attribute(const Attributes& attributes, std::string_view name,
                          std::optional<int64_t> if_missing) {
  const Tensor* tensor = find_attribute(attributes, name);
  if (tensor == nullptr && if_missing) return *if_missing;
  if (tensor == nullptr || tensor->size() != 1 || !is_integer(tensor->dtype()))
    throw Error(Kind::InvalidAttribute, fmt::format("attribute '{}' must be an integer", name));
  return tensor->to_integers()[0];
}

DType dtype_attribute(const Attributes& attributes, std::string_view name) {
  const int64_t number = integer_attribute(attributes, name);
  if (const std::optional<DType> dtype = dtype_from_onnx(number)) return *dtype;
  throw Error(Kind::InvalidAttribute,
              fmt::format("attribute '{}' is {}, which is no element type", name, number));
}

}  // namespace onnxc::inline ir
