// Gives contractions the operand types of a dot-product instruction (VNNI, sdot, vdpbf16ps), which
// takes 32-bit words of neighbours along the depth. Zeros fill the depth up to whole words.
//
//   matmul (dequantize a za) (dequantize w 0)   ->   matmul a w - za * (sum w)
#pragma once

#include <memory>

#include "base/target/target.h"
#include "ir/graph.h"

namespace onnxc::opt {

// Zero-point adjusted bytes become bytes or 16-bit integers. Short sums (`vpmaddubsw`) take u8 by
// constant i8 without a dot product: the code generator sees to it that they cannot saturate.
std::unique_ptr<Graph> convert_integer_operands(const Graph& graph, IntegerDot dot,
                                                bool has_short_sums = false);
// Of the contractions whose compute type is Bf16. Without a dot product they are rounded, and then
// multiplied as f32. An attention's stay as they are, for its kernel to round.
std::unique_ptr<Graph> convert_bf16_operands(const Graph& graph, bool has_dot = true);

// Whether a contraction's depth can be cut into words of four elements, once its end is padded.
bool fills_whole_words(Value contraction);
// Whether it is also deep enough for narrower floats to be faster.
bool gains_from_rounding(Value contraction);
// Whether it is an integer convolution whose groups are too narrow for a matrix tile. Its operands
// become bytes and i8 or i16, in groups that need not fill words.
bool has_narrow_integer_groups(const Graph& graph, const Primitive& primitive);
// Whether it is a small constant whose elements the integer type holds.
bool is_constant_within(Value zero_point, DType integer);

}  // namespace onnxc::opt
