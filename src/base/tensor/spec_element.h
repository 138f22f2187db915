// The element types and single elements of the specs in base/tensor/spec.h.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/tensor/tensor.h"

namespace onnxc::inline base {

struct SpecType {
  DType dtype = DType::F32;
  bool either_sign = false;  // "i8" takes -128 to 255.
  bool hexadecimal = false;  // Elements are written as their bytes.
};

std::optional<SpecType> parse_spec_type(std::string_view name, std::optional<DType> wanted);
std::string spec_type_name(DType dtype);

// False if `text` is no value of the type.
bool parse_spec_element(std::string_view text, const SpecType& type, Tensor& tensor, int64_t index);
std::string format_spec_element(const Tensor& tensor, int64_t index);

}  // namespace onnxc::inline base
