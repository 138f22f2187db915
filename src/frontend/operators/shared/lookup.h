// Lists in attributes as tensors, and looking values up in them.
#pragma once

#include <initializer_list>
#include <string_view>

#include "frontend/importer/node.h"

namespace onnxc::frontend {

// Vectors of f32, i64 and strings. They are empty if the attribute is missing.
Tensor float_list(const Node& node, std::string_view name);
Tensor integer_list(const Node& node, std::string_view name);
Tensor string_list(const Node& node, std::string_view name);
// The elements of a tensor attribute, of any type, as a vector.
Tensor tensor_list(const Node& node, std::string_view name);

// The one of several spellings of an attribute that has elements. `names` is for the message.
Tensor only_list(std::string_view names, std::initializer_list<Tensor> lists);
void expect_length(std::string_view name, const Tensor& list, int64_t length);

enum class IfUnknown : uint8_t { PastTheEnd, Fail };

// The i64 position in the vector `keys` of each element of `x`: the last, if there are several.
// Numbers of any type find the keys that they convert to, and NaN finds NaN.
Value find_in(Value x, const Tensor& keys, IfUnknown if_unknown = IfUnknown::PastTheEnd);

}  // namespace onnxc::frontend
