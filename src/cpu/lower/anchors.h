// What anchors.cpp and contractions.cpp share.
#pragma once

#include "cpu/lower/kernels.h"

namespace onnxc::cpu {

// Whether the view is a constant whose strides, and extents from `first_axis` on, are known.
bool can_pack(const View& view, int first_axis);

// The operand of a convolution or a window, channels-last where that is better.
View window_input(const KernelContext& context, const Primitive& primitive);

// The view of value `id`, with narrow neighbours along the depth as one element of the type `word`.
View in_words(const KernelContext& context, ValueId id, View view, int depth_axis, DType word);

GeneratedKernel generate_matmul(const KernelContext& context, const Primitive& matmul,
                                KernelCall& call);
GeneratedKernel generate_convolution(const KernelContext& context, const Primitive& primitive,
                                     KernelCall& call);

}  // namespace onnxc::cpu
