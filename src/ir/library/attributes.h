// The attributes of a library call, which are named tensors.
//
//   call_kernel(graph, "concat_from_sequence", operands, {attribute("axis", 1)});
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ir/primitive.h"

namespace onnxc::inline ir {

Attributes::value_type attribute(std::string name, int64_t value);
Attributes::value_type attribute(std::string name, DType dtype);  // As its ONNX number.

const Tensor* find_attribute(const Attributes& attributes, std::string_view name);

// Both throw Kind::InvalidAttribute if it is malformed, or missing and has no default.
int64_t integer_attribute(const Attributes& attributes, std::string_view name,
                          std::optional<int64_t> if_missing = std::nullopt);
DType dtype_attribute(const Attributes& attributes, std::string_view name);

}  // namespace onnxc::inline ir
