// Puts right what oneDNN makes of values that are not finite. Its maxima and minima drop a NaN, its
// pooling starts from the lowest finite float, its softmax keeps a NaN from the rest of the row,
// and with AVX-512 its GELU of infinity is NaN.
//
// A fixup runs after its primitive, on the same arguments. If the operands are finite, it only
// reads.
#pragma once

#include <functional>
#include <unordered_map>

#include "onednn/values.h"

namespace onnxc::onednn {

using Arguments = std::unordered_map<int, dnnl::memory>;
using Fixup = std::function<void(const Arguments&, const dnnl::stream&)>;

Fixup fix_extremes();  // Of the element-wise min and max.
Fixup fix_gelu();
Fixup fix_window_maxima(const Window& window);
Fixup fix_softmax(int axis);

}  // namespace onnxc::onednn
