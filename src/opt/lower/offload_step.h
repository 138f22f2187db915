// Adds the step in which a back end runs an offloaded subgraph.
#pragma once

#include "opt/fused_graph.h"
#include "opt/lower/storage.h"

namespace onnxc::opt {

void lower_offloaded(Storage& storage, const OffloadedSubgraph& subgraph);

}  // namespace onnxc::opt
