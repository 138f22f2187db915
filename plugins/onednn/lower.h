// Turns a subgraph into a script. Element-wise work becomes post-ops where oneDNN stays fast.
//
//   c = convolution x w; a = add c b; s = add a y; r = max s 0   ->   one convolution with a bias
//
// Each value stays in the layout that its primitive chose, until a user needs another.
#pragma once

#include "onednn/script.h"

namespace onnxc::onednn {

Script lower(Values values);  // Throws Refusal.

}  // namespace onnxc::onednn
