// What becomes of each primitive in a program, and who uses it.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "ir/graph.h"

namespace onnxc::opt {

class CodeGenerator;

enum class Role : uint8_t {
  Dead,
  Constant,   // Computed at compile time, if anything reads it.
  View,       // No work: another way to walk its operand, or a position.
  Fusable,    // Element-wise, a Gather or a Reduce: a term of some kernel.
  Anchor,     // A contraction or a window, which takes element-wise work as its epilogue.
  Opaque,     // Fuses with nothing: Concat, Pad, Scatter, Scan, ArgReduce.
  Evaluated,  // No generator takes it.
  Planned,    // The plan itself does it: inputs, dimensions, guards, control flow.
  Offloaded,  // A back end computes it.
};

struct Roles {
  Roles(const Graph& graph, const CodeGenerator& generator);

  // Whether it is a constant or a view of one, and so needs no step to run first.
  bool is_ready(ValueId id) const { return ready[id]; }

  std::vector<std::vector<ValueId>> order;  // For each region.
  std::vector<Role> role;
  std::vector<std::vector<ValueId>> users;  // Each once.
  std::vector<bool> is_result;              // Of some region.
  std::vector<bool> ready;
};

// Visits a region's primitives in order. An error names the node of the one that it came from.
void for_each_primitive(const Graph& graph, const Roles& roles, RegionId region,
                        const std::function<void(ValueId)>& visit);

}  // namespace onnxc::opt
