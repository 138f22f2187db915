// Chooses the order in which a kernel lays out its result.
//
// Convolutions and windows write channels-last, and other kernels follow their largest operand, so
// a layout spreads through the graph and transposes become strides. A kernel departs from that
// where it saves its user a copy:
//
//   c = matmul p v; t = transpose c [0,2,1,3]; r = reshape t   ->   c is written in t's order
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "cpu/lower/roles.h"
#include "cpu/lower/view.h"
#include "ir/dim_walk.h"

namespace onnxc::cpu {

// Sizes for choices that must be made before a run knows them. They only ever affect speed.
class UsualSizes {
 public:
  explicit UsualSizes(const DimTable& dims);
  int64_t operator()(Dim dim) const;

 private:
  mutable DimSubstitution sizes_;  // It remembers, so a long chain of expressions is walked once.
};

// Whether a convolution or a window over this input is better off with it channels-last.
bool wants_channels_last(const Graph& graph, const Primitive& user);

// The order of the first of the views that spans the most axes.
Axes dominant_order(std::span<const View> views, size_t rank, const UsualSizes& usual);

// `natural`, unless the value's one user would copy that and not another order.
Axes choose_order(const Graph& graph, const Roles& roles, ValueId id, const Axes& natural);

}  // namespace onnxc::cpu
