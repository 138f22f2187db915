// Gives a GPU's tensor cores their 16-bit operands.
#pragma once

#include <memory>

#include "ir/graph.h"

namespace onnxc::opt {

// A contraction whose operands the model has in float16 or bfloat16 gets that compute type, so that
// they are still rounded once `widen_intermediates` has run. Quantised weights count as such too.
//
//   matmul (cast a f32) (cast w f32)   ->   matmul (cast a f32) (cast w f32) f16
std::unique_ptr<Graph> follow_half_types(const Graph& graph);

// After `widen_intermediates`: the weights of an attention stay f32, as on a CPU, unless the model
// casts them. An online softmax could not round them as the formula does.
//
//   matmul p v f16   ->   matmul p (cast (cast v f16) f32)
std::unique_ptr<Graph> keep_attention_weights(const Graph& graph);

// Casts the operands of such contractions, ahead of their views: their producers then store 16
// bits. A matmul by quantised weights keeps its operands, and rounds them itself.
//
//   matmul (transpose a) w f16   ->   matmul (transpose (cast a f16)) (cast w f16) f16
std::unique_ptr<Graph> convert_half_operands(const Graph& graph);

}  // namespace onnxc::opt
