// Pooling, and convolution in narrow groups.
//
// The fusion's axes are [batch, spatial..., channels]. A thread takes a vector of channels, for a
// tile of pixels that share their loads along the last spatial axis. Where results are few and
// windows large, a team shares each window instead. A pool skips the taps outside its input. A
// convolution multiplies zeros there, so that a weight that is not finite shows.
#pragma once

#include <optional>
#include <vector>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"
#include "codegen/gpu/generators/operands.h"
#include "codegen/gpu/generators/team.h"

namespace onnxc::codegen::gpu {

struct WindowOperation {
  DType dtype = DType::F32;
  Combiner combiner = Combiner::Add;
  ComputeType compute = ComputeType::Full;
  Window window;
  StridedOperand input;                   // Its strides are the input's own, whatever the window's.
  Shape input_spatial;                    // Its extents.
  std::optional<StridedOperand> filters;  // [input of a group, taps..., channel]
  Dim group_inputs = 1;
  Dim group_outputs = 1;

  bool is_channelwise() const { return group_inputs == 1 && group_outputs == 1; }
};

struct WindowTiling {
  bool is_planar = false;  // Neighbouring threads take neighbouring pixels, and not channels.
  int lanes = 1;           // Channels of the result.
  int input_lanes = 1;     // Inputs of a group that are loaded at once.
  int pixels = 1;
  int unrolled_axes = 0;  // The last ones.
  Team team;
  std::vector<int> members;  // Along each axis of the window.
  DType sum_dtype = DType::F32;
  int threads = 0;  // In a block.
};

WindowTiling choose_tiling(const Fusion& fusion, const WindowOperation& op, const Gpu& gpu,
                           const ExpectedSize& expected);

GeneratedKernel generate_window(const Fusion& fusion, const WindowOperation& op,
                                const WindowTiling& tiling, const Gpu& gpu);

}  // namespace onnxc::codegen::gpu
