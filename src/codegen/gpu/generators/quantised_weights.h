// Quantised weights, which stay packed in device memory and are dequantised in registers. The
// kernels for few rows and for many read the same bytes.
//
// The columns are in panels of eight, and the depth is in chunks of up to 16 bytes:
//
//   values[panel][chunk][column]    then    {scale, zero point unless shared}[panel][group][column]
//
// So a chunk of a panel is one line of the cache, whichever way a kernel walks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "codegen/fusion/quantised_matrix.h"
#include "codegen/loop/builder.h"

namespace onnxc::codegen::gpu {

struct QuantisedWeights {
  static constexpr int kPanel = 8;
  static constexpr int kShortestChunk = 8;  // In steps of depth. It divides the group.

  QuantisedMatrix matrix;
  bool has_whole_zero_points = false;  // Each is a small integer.
  int buffer = 0;

  int chunk() const;  // A power of two, in steps of depth.
  int64_t bytes() const;
};

void pack_quantised_weights(const QuantisedWeights& weights, const QuantisedElements& elements,
                            std::span<std::byte> to);

// Some steps of depth of one column, as they were loaded.
struct QuantisedRun {
  loop::Expr words;  // i32
  loop::Expr scale;
  loop::Expr zero_point;
  int count = 0;
};

// `count` is a power of two from 4 to the chunk, and `step` is a multiple of it. `column` and
// `step` are i32 or i64, and within the matrix.
QuantisedRun load_run(const QuantisedWeights& weights, loop::Expr column, loop::Expr step,
                      int count);

// One value less its zero point, as an f32.
loop::Expr unscaled_value(const QuantisedWeights& weights, const QuantisedRun& run, int position);
// All of them, times the scale, as a vector.
loop::Expr dequantise(const QuantisedWeights& weights, const QuantisedRun& run);

}  // namespace onnxc::codegen::gpu
