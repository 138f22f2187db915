// The orders in memory that a kernel's operands suggest, and that its result's user would have.
#pragma once

#include <span>

#include "opt/code_generator.h"

namespace onnxc::opt {

// The order of the first of the views that spans the most axes.
Axes dominant_order(std::span<const View> views, size_t rank, const ShapeHints& hints);
inline Axes dominant_order(const View& view, const ShapeHints& hints) {
  return dominant_order({&view, 1}, view.shape.size(), hints);
}

// `natural`, unless the value's one user would copy that and not another order.
Axes preferred_order(const FusedGraph& fused, const CodeGenerator& generator, ValueId id,
                     const Axes& natural);

}  // namespace onnxc::opt
