// The .pb files of ONNX's test data: a TensorProto, SequenceProto, OptionalProto or MapProto.
//
// A file does not say which of them it holds. `containers` does, outermost first, as in ValueType.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/tensor/runtime_value.h"

namespace onnxc::frontend::onnx {

struct NamedValue {
  std::string name;
  RuntimeValue value;
};

// Tensors come aligned. Throws Kind::FileUnreadable or Kind::BadTensorFile, naming the file.
NamedValue read_value_file(const std::string& path, std::span<const Container> containers);
// Names no file, and refuses external data. Tensors may refer to `message`.
NamedValue parse_value(std::string_view message, std::span<const Container> containers);

std::string serialize_value(std::string_view name, const RuntimeValue& value,
                            std::span<const Container> containers);

}  // namespace onnxc::frontend::onnx
