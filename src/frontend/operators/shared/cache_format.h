// How GroupQueryAttention stores keys or values: as they are, or as codes that a scale multiplies.
//
// Codes are i8, 8-bit floats, or nibbles in u8: two to a byte, the first in the low half, each
// offset by 8.
#pragma once

#include <string_view>

#include "frontend/importer/node.h"

namespace onnxc::frontend {

class CacheFormat {
 public:
  // For `heads`, from the attribute `mode` and the inputs that hold the past and the scale.
  CacheFormat(const Node& node, Value heads, std::string_view mode, int past, int scale);

  Value encode(Value heads) const;
  Value decode(Value stored) const;

 private:
  DType real_;
  DType stored_ = DType::F32;
  Value scale_;  // None if the cache is not quantised.
};

}  // namespace onnxc::frontend
