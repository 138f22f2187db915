// Flash attention, in f32, bf16 or bytes. A task takes a block of queries of one head, and whole
// rows of their scores, so the softmax need not be an online one. Each thread packs the keys and
// the values once for each head that it works on.
#pragma once

#include <optional>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"
#include "codegen/fusion/softmax.h"

namespace onnxc::codegen::cpu {

// An f32 matrix for each position along the batch axes.
struct ActivationProduct {
  ComputeType compute = ComputeType::Full;
  Access left;
  Access right;
  Dim depth;
};

// Both fusions have the same batch axes and rows.
struct Attention {
  ActivationProduct scoring;  // Of the queries and the keys.
  Fusion scores;              // Queries by keys. The anchor is the first product.
  TermId weights = 0;
  // If the work along the rows is one, with no casts. Other work takes a pass for each reduction.
  std::optional<Softmax<TermId>> softmax;
  ComputeType weighing = ComputeType::Full;  // The compute type of the second product.
  Access values;
  Fusion result;  // Queries by width. The anchor is the second product.
};

// Into how many tasks the queries of one head are cut.
Dim query_blocks(Dim queries, const Target& target);

GeneratedKernel generate_attention(const Attention& op, const Target& target);

// A matmul that rounds its operands as an attention's do, and is not part of one.
GeneratedKernel generate_rounding_matmul(const Fusion& fusion, const ActivationProduct& op,
                                         const Target& target);

}  // namespace onnxc::codegen::cpu
