// Runs several kernels in turn on one slice of rows at a time, so that what they hand on to each
// other stays in the cache and is never in memory as a whole.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/fusion/fusion.h"

namespace onnxc::codegen::cpu {

// The stages share a space of [batch..., rows, columns], but for the extent of the columns.
struct RowSlices {
  Shape extents;  // Without the columns.
  Dim count;      // For each matrix.
  Dim rows;       // In each. The last overlaps the one before it, and stores the same values.
};

RowSlices slice_rows(const Shape& extents);

struct RowStage {
  GeneratedKernel kernel;                             // For one slice. It checks no index.
  std::vector<std::optional<StridedBuffer>> buffers;  // Absent for the one that the stages hand on.
};

GeneratedKernel generate_row_pipeline(std::string name, const RowSlices& slices,
                                      const std::vector<RowStage>& stages, Dim handed_on_bytes);

}  // namespace onnxc::codegen::cpu
