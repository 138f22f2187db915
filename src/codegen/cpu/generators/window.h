// Pooling, and convolution in narrow groups: vectors of channels, for a tile of neighbouring
// pixels.
//
// The fusion's axes are [batch, spatial..., channels]. Taps outside the input are skipped, so
// nothing is padded, and the pixels of a tile share the loads along the last spatial axis.
#pragma once

#include <optional>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"

namespace onnxc::codegen::cpu {

struct WindowOperation {
  DType dtype = DType::F32;
  Combiner combiner = Combiner::Add;
  Window window;
  Access input;                   // Its strides are the input's own, whatever the window's.
  Shape input_spatial;            // Its extents.
  std::optional<Access> weights;  // Its spatial strides lead from tap to tap.
  // A channel reads this many, a power of two: the members of its group. Depthwise, it is 1.
  int group = 1;
  // This many neighbouring channels read the same one: a power of two, and 1 if `group` is not.
  int multiplier = 1;
  Dim member_stride = 0;  // Of the weights.
  // Whether the weights are [vector of channels][member][tap][lane], so that they are read in
  // order.
  bool packed = false;
  bool is_cached = false;  // The input, however large it seems.
};

int window_lanes(const Fusion& fusion, const Target& target);

// Its tasks go through the images, and through the rows of each, in order.
GeneratedKernel generate_window(const Fusion& fusion, const WindowOperation& op,
                                const Target& target);

}  // namespace onnxc::codegen::cpu
