// Small ONNX models for tests, as text.
//
//   opset 13
//   function Twice(a) { b = Add(a, a); return b }
//   input x f32[n,3]; const k i64[1] {0}
//   y = Twice(x); sum: z = ReduceSum(y, k) keepdims=0; return z
//
// An attribute is an integer, a float, [integers], a word, @reference, or a graph in braces. In a
// list of names, _ is one that is left out.
#pragma once

#include <string_view>

#include "frontend/onnx/model.h"

namespace onnxc::frontend {

onnx::Model parse_model_text(std::string_view text);
Tensor parse_tensor_text(std::string_view text);  // "f32[2] {1,2.5}"

}  // namespace onnxc::frontend
