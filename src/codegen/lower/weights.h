// Which constants can be packed while compiling, and which can stay in fewer bits than they are
// used in.
#pragma once

#include <optional>

#include "codegen/fusion/quantised_matrix.h"
#include "ir/graph.h"
#include "opt/layout/view.h"

namespace onnxc::codegen {

// Whether the view is a constant whose strides, and extents from `first_axis` on, are known.
bool can_pack(const opt::View& view, int first_axis);
// Whether such a view is a broadcast that packing would expand.
bool repeats_much(const opt::View& view, int first_axis);

// Whether the value is f32 cast from 16-bit floats, or i16 cast from i8.
bool is_widened(const Graph& graph, ValueId id);

// `weights` is a constant of static shape and strides, whose last axes are depth and columns.
std::optional<QuantisedMatrix> as_quantised_matrix(const Graph& graph, const opt::View& weights);
QuantisedElements quantised_elements(const Graph& graph, ValueId dequantize);

}  // namespace onnxc::codegen
