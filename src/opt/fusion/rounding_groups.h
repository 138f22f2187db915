// Makes one kernel of the groups that round a row: the norm that gives it, its range, the
// arithmetic of its scale, and the rounding itself. The row is then read from memory once.
//
//   {y = norm x}, {low = min y}, {high = max y; scale}, {bytes}   ->   one group, with the outputs
//                                                                      that others still read
#pragma once

#include "opt/fused_graph.h"

namespace onnxc::opt {

// Groups that have joined another are left with no members.
void merge_rounding_groups(FusedGraph& fused);

}  // namespace onnxc::opt
