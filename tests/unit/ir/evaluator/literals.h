// Tensors written as in the IR's text, and failures as text, for tables of cases.
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <string>
#include <vector>

#include "ir/text.h"

namespace onnxc::inline ir {

inline Tensor literal(const std::string& text) {
  const auto graph = parse_graph("c = constant " + text + "; return c");
  return graph->value(graph->root().results[0]).as<Constant>()->tensor;
}

using Literals = std::vector<std::string>;

inline std::vector<RuntimeValue> literals(const Literals& texts) {
  std::vector<RuntimeValue> data;
  for (const std::string& text : texts) data.emplace_back(literal(text));
  return data;
}

// Tells apart any two tensors but those that differ only in the bits of a NaN.
inline std::string show(const Tensor& tensor) {
  std::string text = describe(tensor);
  if (tensor.dtype() == DType::String) {
    for (const std::string& element : tensor.elements<std::string>()) text += " '" + element + "'";
  } else if (is_float(tensor.dtype())) {
    for (const double x : tensor.to_floats())
      text += std::isnan(x) ? " nan" : fmt::format(" {}", x);
  } else if (is_integer(tensor.dtype()) || tensor.dtype() == DType::Bool) {
    for (const int64_t x : tensor.to_integers()) text += fmt::format(" {}", x);
  } else {
    for (int64_t i = 0; i < tensor.byte_size(); ++i)
      text += fmt::format(" {:02x}", static_cast<int>(tensor.bytes()[i]));
  }
  return text;
}

inline std::string show(std::span<const RuntimeValue> data) {
  std::string text;
  for (const RuntimeValue& value : data)
    text += "(" + (value.is_tensor() ? show(value.tensor()) : show(value.items())) + ")";
  return text;
}

// The first diagnostic that `action` throws.
template <class Action>
Diagnostic failure_of(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.diagnostics().front();
  }
  return {.message = "nothing was thrown"};
}

inline std::string show(const Diagnostic& diagnostic) {
  return fmt::format("{}: {}", name_of(diagnostic.kind), diagnostic.message);
}

}  // namespace onnxc::inline ir
