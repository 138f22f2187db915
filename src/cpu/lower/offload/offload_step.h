// Adds the step in which a back end runs a region, and lays out what crosses the region's border.
#pragma once

#include "cpu/lower/kernels.h"
#include "cpu/lower/offload/partition.h"

namespace onnxc::cpu {

void schedule_offloaded(const KernelContext& context, const OffloadedRegion& region,
                        const runtime::Backend& backend);

}  // namespace onnxc::cpu
