// The .pb files of ONNX's test data: a TensorProto, SequenceProto, OptionalProto or MapProto.
//
// A file does not say which of them it holds. `containers` does, outermost first, as in ValueType.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/tensor/datum.h"

namespace onnxc::onnx {

struct NamedDatum {
  std::string name;
  Datum datum;
};

// Tensors come aligned. Throws Kind::FileUnreadable or Kind::BadTensorFile, naming the file.
NamedDatum read_datum_file(const std::string& path, std::span<const Container> containers);
// Names no file, and refuses external data. Tensors may refer to `message`.
NamedDatum parse_datum(std::string_view message, std::span<const Container> containers);

std::string serialize_datum(std::string_view name, const Datum& datum,
                            std::span<const Container> containers);
// Atomically.
void write_datum_file(const std::string& path, const std::string& name, const Datum& datum,
                      std::span<const Container> containers);

}  // namespace onnxc::onnx
