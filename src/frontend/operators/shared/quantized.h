// Pieces of the operators on quantized tensors.
//
// The passes know two spellings, which these functions keep to: (f32(codes) - zero) * scale for
// real numbers, and i32(codes) - i32(zero) for the operands of an integer contraction.
#pragma once

#include "frontend/importer/node.h"

namespace onnxc::frontend {

inline constexpr std::string_view kContribDomain = "com.microsoft";
inline constexpr TypeSet kBytes("i8 or u8", {DType::I8, DType::U8});

// Whole floats as integers of up to 16 bits, the nearest that there are.
Value saturate_to(Value x, DType integer);
// In the type of the zero point. Halves round to even, before the zero point is added.
Value quantized(Value steps, Value zero_point);

// ---- Operands of contractions

inline constexpr int kWholeTensor = -1;

// A quantized operand, and the axis along which its scale and its zero point may vary.
struct Quantized {
  Value codes;
  int axis = kWholeTensor;
};

Quantized left_matrix(Value a);
Quantized right_matrix(Value b);

// Input `index`, which must have the element type of the codes.
Value zero_point_of(const Node& node, Value codes, int index);
// The codes less the zero point in input `index`, if there is one.
Value centred(const Node& node, const Quantized& x, int index, DType wide = DType::I32);
// Input `index` as f32, in a shape that broadcasts to that of the codes.
Value scale_of(const Node& node, const Quantized& x, int index);

// ---- Operands that are followed by one scale and one zero point

Value real_input(const Node& node, int index);  // As f32.
// `y` as `dtype`, in the scale of input `index` and the zero point of the next.
Value quantized_result(const Node& node, Value y, int index, DType dtype);

// Between the layout that attribute "channels_last" asks for, and ONNX's own.
Value to_channels_first(const Node& node, Value x);
Value from_channels_first(const Node& node, Value y);

// ---- Quantizing by the range of the elements

struct DynamicallyQuantized {
  Value codes;  // u8
  Value scale;
  Value zero_point;
};

DynamicallyQuantized quantize_by_range(Value x);
// Quantizes `x` and multiplies it by centred i32 weights, each step of which is worth `scale`.
Value dynamic_product(const Node& node, Value x, Value weights, Value scale);

// ---- Blocks. A parameter is a scalar, or has an element for each block.

struct Blocks {
  int axis;
  Dim size;
};

// A parameter with each element repeated for its block of `x`. The last block may be short.
Value spread_blocks(const Node& node, Value parameter, Value x, Blocks blocks);
// The parameters and the result are f32. There may be no `zero`.
Value dequantized(Value codes, Value zero, Value scale);
Value dequantized_blocks(const Node& node, Value codes, Value zero, Value scale, Blocks blocks);

}  // namespace onnxc::frontend
