// Decides which primitives share a kernel, by structure alone.
//
//   c = convolution x w; a = add c b; r = max a 0; p = window_reduce r   ->   {c, a, r}, {p}
//
// A primitive joins the group that holds all of its users, if the group's loops can compute it once
// for each element. Nothing fuses through a view. A group has one anchor, or reductions over one
// set of axes, or neither.
#pragma once

#include <optional>
#include <vector>

#include "cpu/lower/roles.h"

namespace onnxc::cpu {

struct Group {
  ValueId root;                  // The kernel runs where this stands.
  std::vector<ValueId> members;  // In order.
  std::vector<ValueId> outputs;  // The root first.
  Shape shape;                   // Of its loops.
  Axes reduced;
  std::optional<ValueId> anchor;
};

inline constexpr int kNoGroup = -1;

struct Groups {
  Groups(const Graph& graph, const Roles& roles);

  std::vector<Group> groups;
  std::vector<int> group_of;  // For each value.
};

}  // namespace onnxc::cpu
