// Spells a precision map in primitives, so that the evaluator and every target round alike.
//
//   bf16:           matmul x w   ->   matmul x w bf16
//   int8-weights:   matmul x w   ->   matmul x (dequantize q 0 t)
//   int8:           matmul x w   ->   p = quantize (x / s) z
//                                     (matmul (dequantize p z) (dequantize q 0)) * t * s
//
// The last is the form of a model that comes quantised. It runs on the graph as it is imported,
// where layers are still the model's nodes, so that a QDQ file can say the same.
#pragma once

#include <memory>
#include <span>

#include "opt/precision/layers.h"

namespace onnxc::opt {

// What the map has for each of the layers; F32 where it has nothing. Throws Kind::BadArgument if a
// precision is impossible, a calibration does not fit, or the map names what is no layer. That is
// allowed if the graph `may_lack_layers`, as when fixed shapes have decided an If.
std::vector<LayerPrecision> match_layers(const PrecisionMap& map, std::span<const Layer> layers,
                                         bool may_lack_layers = false);

// A layer with weights that are not finite stays as it is.
std::shared_ptr<Graph> apply_precisions(Graph& graph, std::span<const Layer> layers,
                                        std::span<const LayerPrecision> precisions);

}  // namespace onnxc::opt
