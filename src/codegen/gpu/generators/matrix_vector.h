// Matmuls of a few rows, whose time is that of reading the right operand once.
//
// A team of threads takes a panel of columns for a tile of rows, and its members share out the
// depth. Their loads are up to 16 bytes wide, and follow the right operand's own order. Where
// panels are few and long, blocks share the depth too, and the last to arrive adds up their parts.
#pragma once

#include <optional>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"
#include "codegen/gpu/generators/operands.h"
#include "codegen/gpu/generators/quantised_weights.h"
#include "codegen/gpu/generators/team.h"

namespace onnxc::codegen::gpu {

inline constexpr int kFewRows = 8;

// The columns are the last axis of the fusion. Strides follow its axes, and then the depth.
struct MatrixVector {
  DType dtype = DType::F32;
  ComputeType compute = ComputeType::Full;
  Axes batch;
  Axes rows;
  Dim depth;
  StridedOperand left;
  StridedOperand right;  // Unless it is quantised.
  std::optional<QuantisedWeights> quantised;
  int tile_rows = 1;
  int most_rows = 1;  // The kernel never runs with more.
};

struct MatrixVectorTiling {
  bool along_depth = true;  // The lanes of a load of the right operand; else along the columns.
  Team team;
  int teams = 1;     // In a block.
  int columns = 1;   // Of a thread.
  int chunk = 1;     // The steps of depth that it takes in a row.
  int turns = 1;     // The chunks that it loads before it uses the first.
  Dim splits = 1;    // The blocks that share the depth.
  Dim partial_sums;  // What they need room for.

  int width() const { return team.across * columns; }
};

MatrixVectorTiling choose_tiling(const Fusion& fusion, const MatrixVector& op, const Gpu& gpu,
                                 const ExpectedSize& expected);

// `partial_sums` is a buffer, unless the tiling needs none.
GeneratedKernel generate_matrix_vector(const Fusion& fusion, const MatrixVector& op,
                                       const MatrixVectorTiling& tiling, int partial_sums,
                                       const Gpu& gpu);

}  // namespace onnxc::codegen::gpu
