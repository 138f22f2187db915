// Flash attention, in f32, bf16 or integers. A task takes a block of queries of one head, and whole
// rows of their scores, so the softmax need not be an online one. Each thread packs the keys and
// the values once for each head that it works on.
#pragma once

#include <optional>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"
#include "codegen/fusion/softmax.h"

namespace onnxc::codegen::cpu {

// Each operand has a matrix for each position along the batch axes.
struct ActivationProduct {
  ComputeType compute = ComputeType::Full;
  DType operand = DType::F32;  // Of the left one: f32, or what a dot product of integers takes.
  Access left;                 // Not for the weights.
  Access right;
  Dim depth;
};

// Both fusions have the same batch axes and rows.
struct Attention {
  ActivationProduct scoring;  // Of the queries and the keys.
  Fusion scores;              // Queries by keys. The anchor is the first product.
  TermId weights = 0;
  // If the weights follow from nothing but the result of one. Other work takes a pass for each
  // reduction.
  std::optional<Softmax<TermId>> softmax;
  ActivationProduct weighing;  // Of the weights and the values.
  Fusion result;               // Queries by width. The anchor is the second product.
};

// Into how many tasks the queries of one head are cut.
Dim query_blocks(Dim queries, const Target& target);

GeneratedKernel generate_attention(const Attention& op, const Target& target);

// A matmul that rounds its operands as an attention's do, and is not part of one.
GeneratedKernel generate_rounding_matmul(const Fusion& fusion, const ActivationProduct& op,
                                         const Target& target);

}  // namespace onnxc::codegen::cpu
