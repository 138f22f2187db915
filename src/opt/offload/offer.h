// A primitive, or a composite of several, in the words of docs/backends.md.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "opt/roles.h"

namespace onnxc::opt {

struct Offer {
  std::string kind;
  std::vector<ValueId> operands;
  Shape parameters;
  std::vector<ValueId> inside;  // Of a composite: its other primitives, in order.
};

// For each value, what a back end is asked to compute for it. There is nothing for what lies inside
// a composite, nor for what only onnxc can do.
std::vector<std::optional<Offer>> make_offers(const Graph& graph, const Roles& roles);

// The arithmetic that onnxc would not fuse into a neighbouring kernel for free.
Dim work_of(const Graph& graph, ValueId id, const Offer& offer);

}  // namespace onnxc::opt
