// What a Resize or an Upsample asks of each axis, from its scales or its sizes.
//
// Scales and sizes are computed in f32, as ONNX Runtime does: 10 elements scaled by 0.7 are 7.
#pragma once

#include <vector>

#include "frontend/importer/node.h"

namespace onnxc::frontend {

struct ResizedAxis {
  int axis;
  Dim from;
  Dim to;
  // f32 scalars. Each is a Constant wherever it is known.
  Value scale;
  Value start;  // The part of the axis that is read, from 0 to 1.
  Value end;
};

// The axes that the node lists, with the whole of each to be read.
std::vector<ResizedAxis> axes_by_scales(const Node& node, Value x, const Values& scales);
std::vector<ResizedAxis> axes_by_sizes(const Node& node, Value x, int input);

// The elements of input `index`, a list of `length` floats, as f32 scalars.
Values float_elements(const Node& node, int index, std::string_view name, int length);

}  // namespace onnxc::frontend
