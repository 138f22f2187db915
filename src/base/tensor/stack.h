// Joins tensors of any one element type. Both functions need at least one tensor, and throw
// Kind::ShapeMismatch if the tensors do not fit together.
#pragma once

#include <span>

#include "base/tensor/tensor.h"

namespace onnxc::inline base {

// Along a new axis, which is `axis` of the result. The tensors must have one shape.
Tensor stack(std::span<const Tensor> tensors, int axis = 0);

// Along an axis that the tensors have. They must agree on the others.
Tensor concatenate(std::span<const Tensor> tensors, int axis);

}  // namespace onnxc::inline base
