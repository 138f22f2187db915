// Strings and tensors as text, and back, bit for bit.
#pragma once

#include <string>
#include <string_view>

#include "base/support/diagnostic.h"
#include "base/tensor/tensor.h"
#include "ir/text/scanner.h"

namespace onnxc::inline ir::text {

inline constexpr std::string_view kElided = "...";

std::string print_base64(std::string_view bytes);
std::string print_string(std::string_view bytes);
std::string parse_string(Scanner& in);
bool at_string(Scanner& in);

// "f32[2] [1,2]". Without `whole`, a large tensor shows its type only.
std::string print_tensor(const Tensor& tensor, bool whole);
Tensor parse_tensor(Scanner& in);

DType parse_dtype(Scanner& in);
Kind parse_kind(Scanner& in);

// "[a,b,c]"
template <class Items, class Print>
std::string print_list(const Items& items, const Print& print) {
  std::string text = "[";
  for (const auto& item : items) {
    if (text.size() > 1) text += ',';
    text += print(item);
  }
  return text + ']';
}

}  // namespace onnxc::inline ir::text
