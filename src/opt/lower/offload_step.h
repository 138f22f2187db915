// Adds the step in which a back end runs a region, and lays out what crosses the region's border.
#pragma once

#include "opt/lower/storage.h"
#include "opt/offload/partition.h"

namespace onnxc::opt {

void lower_offloaded(Storage& storage, const OffloadedRegion& subgraph);

}  // namespace onnxc::opt
