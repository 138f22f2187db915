// Runs quantised (QDQ) matmuls and convolutions on integers.
//
//   matmul (dequantize a za sa) (dequantize w zw sw)
//     ->   (matmul (dequantize a za) (dequantize w zw)) * (sa * sw)
//
// Integer operators such as MatMulInteger are imported in the second form. Sums are exact, and what
// does not fit stays as written.
#pragma once

#include <memory>

#include "base/target/target.h"
#include "ir/graph.h"

namespace onnxc::opt {

// The whole pass: `form_integer_contractions`, `convert_integer_operands` of dot_products.h, and
// `expand_quantize_primitives`.
std::shared_ptr<Graph> quantise(std::shared_ptr<Graph> graph, IntegerDot dot, bool has_short_sums);

std::unique_ptr<Graph> form_integer_contractions(const Graph& graph);

// Spells Quantize and Dequantize as their arithmetic, which the simplifier, the back ends and the
// generators know. Constant weights stay a Dequantize, so that the lowering can keep them packed,
// and large ones stay a Quantize.
std::unique_ptr<Graph> expand_quantize_primitives(const Graph& graph);

}  // namespace onnxc::opt
