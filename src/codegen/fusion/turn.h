// Finds the operands of element-wise work that lie in another order than its result.
#pragma once

#include <optional>
#include <vector>

#include "codegen/fusion/fusion.h"

namespace onnxc::codegen {

// The result's vectors run along `columns`, and those of the operands `turned` along `rows`.
struct Turn {
  Axes outer;
  Axes rows;
  Axes columns;
  std::vector<TermId> turned;
};

// Nothing if there are none, or if a side is too short to be worth turning over.
std::optional<Turn> find_turn(const Fusion& fusion, bool (*can_turn)(DType));

}  // namespace onnxc::codegen
