// Scatters in parallel, with the result of one that goes through its updates in order.
//
// Each takes a fusion of one store with indexed axes. Two updates can only meet if they differ in
// nothing but axes that the store does not follow.
#pragma once

#include <optional>
#include <vector>

#include "base/target/target.h"
#include "codegen/fusion/fusion.h"

namespace onnxc::codegen::gpu {

// A thread applies, in order, all updates that might meet. It suits those that have few.
Condition suits_walking(const Fusion& fusion, const Gpu& gpu);
GeneratedKernel generate_walking_scatter(const Fusion& fusion, const Gpu& gpu);

// For updates that can only meet a multiple of `period` positions apart, as consecutive indices do
// when the first are negative. A thread takes those, so mostly one.
GeneratedKernel generate_periodic_scatter(const Fusion& fusion, Dim period, const Gpu& gpu);

// Nothing unless the card has an integer atomic for the combiner, so that order does not matter.
std::optional<GeneratedKernel> generate_atomic_scatter(const Fusion& fusion, const Gpu& gpu);

// For any scatter, in several launches with a buffer between them. With Combiner::Replace the
// updates bid for their places, and the last wins. Otherwise they are sorted by place, and a thread
// combines each run.
struct ScatterRoom {
  DType dtype;
  Dim elements;
};
ScatterRoom room_for_ordered_scatter(const Fusion& fusion);
std::vector<GeneratedKernel> generate_ordered_scatter(const Fusion& fusion, int room_buffer,
                                                      const Gpu& gpu);

}  // namespace onnxc::codegen::gpu
