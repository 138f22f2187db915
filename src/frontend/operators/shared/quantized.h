// What the operators on quantized tensors share: fitting scales and zero points to their tensors,
// for the Quantize and Dequantize primitives.
#pragma once

#include "frontend/importer/node.h"

namespace onnxc::frontend {

inline constexpr std::string_view kContribDomain = "com.microsoft";
inline constexpr TypeSet kBytes("i8 or u8", {DType::I8, DType::U8});
inline constexpr int kWholeTensor = -1;

// A quantized operand, and the axis along which its scale and its zero point may vary.
struct Quantized {
  Value values;
  int axis = kWholeTensor;
};

Quantized left_matrix(Value a);
Quantized right_matrix(Value b);

// Input `index` as `wide`, or else a scalar 0. It must have the element type of `q`.
Value zero_point_of(const Node& node, Value q, int index, DType wide = DType::F32);
// The values less the zero point in input `index`, as an integer contraction takes them.
Value zero_point_adjusted(const Node& node, const Quantized& x, int index, DType wide = DType::I32);
// Input `index` as f32, in a shape that broadcasts to that of the values.
Value scale_of(const Node& node, const Quantized& x, int index);

// ---- One scale, in input `index`, and one zero point, in the next

Value dequantized_by(const Node& node, Value q, int index);
Value quantized_by(const Node& node, Value y, int index, DType dtype);

// Between the layout that attribute "channels_last" asks for, and ONNX's own.
Value to_channels_first(const Node& node, Value x);
Value from_channels_first(const Node& node, Value y);

// ---- Dynamic quantization, by the range of the elements

// The u8 values, their scale and their zero point.
Values quantize_by_range(Value x);
// Quantizes `x` and multiplies it by zero-point adjusted weights, which have this scale.
Value dynamic_product(const Node& node, Value x, Value weights, Value scale);

// ---- Blocks. A parameter is a scalar, or has an element for each block.

struct Blocks {
  int axis;
  Dim size;
};

// A parameter with each element repeated for its block of `x`. The last block may be short.
Value spread_blocks(const Node& node, Value parameter, Value x, Blocks blocks);
// The parameters and the result are f32.
Value dequantize_blocks(const Node& node, Value q, Value zero_point, Value scale, Blocks blocks);

}  // namespace onnxc::frontend
