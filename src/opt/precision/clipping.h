// Shows where inputs leave what a precision map's static ranges were calibrated for.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "opt/precision/layers.h"

namespace onnxc::opt {

// Makes a run fail if an input of the model has an element outside its limits. Throws
// Kind::BadArgument for a limit that names no input of numbers.
void guard_input_limits(Graph& graph, const PrecisionMap& map);

// Replaces the outputs with one for each static range outside of loops and branches, named after
// its layer: the share of the input's elements that lie over half a step beyond it, as an f32.
void output_clipped_shares(Graph& graph, std::span<const Layer> layers,
                           std::span<const LayerPrecision> precisions);

}  // namespace onnxc::opt
