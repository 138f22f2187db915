// Protobuf built from the numbers in onnx.proto, apart from the code under test.
#pragma once

#include <cstdint>
#include <string>

namespace onnxc::frontend::onnx {

inline std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

inline std::string integer(uint64_t number, int64_t value) {
  return varint(number * 8) + varint(value);
}

inline std::string field(uint64_t number, const std::string& bytes) {
  return varint((number * 8) + 2) + varint(bytes.size()) + bytes;
}

// The start of a TensorProto of rank 1, named "w".
inline std::string tensor_of(int64_t type, int64_t size) {
  return integer(1, size) + integer(2, type) + field(8, "w");
}

inline std::string model_of(const std::string& graph) {
  return integer(1, 8) + field(7, graph) + field(8, field(1, "ai.onnx") + integer(2, 17));
}

}  // namespace onnxc::frontend::onnx
