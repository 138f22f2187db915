// What the files of this folder share: describing anchors to their generators.
#pragma once

#include "codegen/cpu/lower/lowering.h"
#include "codegen/lower/describe.h"

namespace onnxc::codegen::cpu {

// Adds the steps that prepare an anchor's operands, and calls its generator. `call` has its
// epilogue.
GeneratedKernel generate_anchor(const Lowering& context, ValueId id, KernelCall& call);

// The operand of a convolution or a window, NHWC where that is better.
View window_input(const Lowering& context, const Primitive& primitive);

// The view of value `id`, with narrow neighbours along the depth as one element of the type `word`.
View in_words(const Lowering& context, ValueId id, View view, int depth_axis, DType word);

// Whether the window generator takes the convolution.
bool has_narrow_groups(const Graph& graph, const Primitive& primitive, const Target& target);
// Whether it is a convolution of bytes in narrow groups.
bool is_integer_window(const Graph& graph, const Primitive& anchor);
int64_t integer_rows_per_task(const Lowering& context, const Primitive& convolution);
GeneratedKernel generate_integer_groups(const Lowering& context, const Primitive& convolution,
                                        KernelCall& call);

GeneratedKernel generate_matmul(const Lowering& context, const Primitive& matmul, KernelCall& call);
GeneratedKernel generate_convolution(const Lowering& context, const Primitive& primitive,
                                     KernelCall& call);

}  // namespace onnxc::codegen::cpu
