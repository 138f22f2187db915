// TypeProto: the declared type and shape of a value.
#pragma once

#include <string>
#include <string_view>

#include "frontend/onnx/model.h"

namespace onnxc::frontend::onnx {

// Declarations are hints, so an element type that onnxc does not know is read as none.
ValueType parse_type(std::string_view message);

std::string serialize_type(const ValueType& type);

}  // namespace onnxc::frontend::onnx
