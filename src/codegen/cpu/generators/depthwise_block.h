// Runs a depthwise convolution and its pointwise neighbours in turn on a few rows at a time, so
// that what they hand on to each other stays in the cache. The stages are the kernels that would
// run alone, so the results are the same bit for bit, unless a row of one pixel makes a GEMV.
//
// A task is one step down one image. A thread that takes neighbouring steps keeps the expanded
// rows that they share, and any other computes those again.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"

namespace onnxc::codegen::cpu {

struct BlockStage {
  GeneratedKernel kernel;
  // Their axes are [batch, rows, ...]. Absent for those that the stages hand on.
  std::vector<std::optional<StridedBuffer>> buffers;
  int result = 0;  // The buffer that it writes. Any other that is handed on, it reads.
  Dim row_bytes;   // Of that one, if it is handed on: a multiple of a cache line.
};

struct BlockStages {
  std::optional<BlockStage> expand;  // For one row, as is `project`.
  BlockStage depthwise;              // For all images. Its tasks go through their steps in order.
  std::optional<BlockStage> project;
  Dim images;
  Dim input_rows;  // Of the depthwise convolution, as are the others.
  Dim result_rows;
  int64_t rows_per_step = 1;  // Of results.
  int64_t stride = 1;
  int64_t span = 1;  // From a window's first row to its last.
  Dim before;
};

GeneratedKernel generate_depthwise_block(std::string name, const BlockStages& stages,
                                         const Target& target);

}  // namespace onnxc::codegen::cpu
