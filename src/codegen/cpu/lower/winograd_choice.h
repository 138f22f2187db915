// Decides which convolutions use Winograd's algorithm, and with what tiles.
//
// Larger tiles save more arithmetic, but their filters take more room and more time to read. The
// room goes first to the convolutions that save the most time for each byte.
#pragma once

#include <map>

#include "codegen/cpu/generators/winograd.h"
#include "opt/roles.h"
#include "opt/shape_hints.h"

namespace onnxc::codegen::cpu {

using WinogradChoices = std::map<ValueId, WinogradTile>;

// The weights grow to at most `weight_growth` times the size of the graph's constants.
WinogradChoices choose_winograd_tiles(const Graph& graph, const opt::Roles& roles,
                                      const opt::ShapeHints& hints, const Target& target,
                                      double weight_growth);

}  // namespace onnxc::codegen::cpu
