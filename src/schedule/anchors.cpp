// Describes matmuls, convolutions and windows to their generators, in strides.
#include <algorithm>

#include "generators/contraction.h"
#include "generators/elementwise.h"
#include "generators/window.h"
#include "schedule/kernels.h"

namespace onnxc {
namespace {

bool is_fixed_constant(const View& view) {
  return view.source == View::Source::Constant && view.offset.is_constant();
}

// Packs the right operand if it can. `right_strides` are along the axes of the result.
GeneratedKernel finish_contraction(const KernelContext& context, KernelCall& call, Contraction op,
                                   const View& right, const Shape& right_strides,
                                   const Axes& order) {
  op.right.strides = permuted(right_strides, order);
  op.packed = is_fixed_constant(right) && panel_layout(call.fusion(), op, {}).has_value();
  const Tiling tiling = choose_tiling(call.fusion(), op, context.target);
  const std::optional<PanelLayout> layout =
      op.packed ? panel_layout(call.fusion(), op, tiling) : std::nullopt;
  op.right = call.access(layout ? context.plan.packed(right, *layout) : right, right_strides);
  return generate_contraction(call.fusion(), op, tiling);
}

GeneratedKernel generate_matmul(const KernelContext& context, const Primitive& matmul,
                                KernelCall& call) {
  const View left = context.storage.in_memory(matmul.operands[0]);
  const View right = context.storage.in_memory(matmul.operands[1]);
  const int row_axis = static_cast<int>(left.shape.size()) - 2;
  Contraction op = {.dtype = left.dtype,
                    .depth = {left.shape.back(), left.strides.back(), right.strides[row_axis]}};
  Shape left_strides = left.strides;
  Shape right_strides = right.strides;
  left_strides.back() = 0;
  right_strides[row_axis] = 0;
  // Batch axes along which the right operand stays the same are only more rows.
  for (int axis = 0; axis <= row_axis; ++axis)
    (right_strides[axis] == 0 ? op.rows : op.batch).push_back(axis);
  op.left = call.access(left, left_strides);
  return finish_contraction(context, call, std::move(op), right, right_strides,
                            row_major(left.shape.size()));
}

View window_input(const KernelContext& context, const Primitive& primitive) {
  View input = context.storage.in_memory(primitive.operands[0]);
  if (input.strides[1] == 1 || !wants_channels_last(context.graph, primitive)) return input;
  return context.storage.in_order(primitive.operands[0], channels_last(input.shape.size()));
}

// One past the last position that the window reads along a spatial axis, counted from the first.
Dim reach(const Window& window, const Shape& result, size_t axis) {
  return (result[axis + 2] - 1) * window.strides[axis] +
         (window.sizes[axis] - 1) * window.dilations[axis] + 1;
}

bool stays_inside(const Window& window, const Shape& input, const Shape& result, size_t axis) {
  return (at_most(window.before[axis], 0) &&
          at_most(reach(window, result, axis) - window.before[axis], input[axis + 2]))
      .proved();
}

// Moves the window's padding into memory.
View pad_input(const KernelContext& context, const Primitive& convolution, const View& input,
               Window& window) {
  Shape before(input.shape.size());
  Shape shape = input.shape;
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    before[axis + 2] = max(window.before[axis], 0);
    window.before[axis] = window.before[axis] - before[axis + 2];
    shape[axis + 2] = max(before[axis + 2] + shape[axis + 2],
                          reach(window, convolution.type.shape, axis) - window.before[axis]);
  }
  if (shape == input.shape) return input;
  const View zero = {.source = View::Source::Position, .dtype = input.dtype};
  return context.storage.padded(input, zero, before, shape,
                                dominant_order({&input, 1}, shape.size(), context.plan.usual()),
                                convolution.origins);
}

GeneratedKernel generate_convolution(const KernelContext& context, const Primitive& primitive,
                                     KernelCall& call) {
  auto [window, groups] = std::get<Convolution>(primitive.operation);
  const Shape& result = primitive.type.shape;
  const View weights = context.storage.in_memory(primitive.operands[1]);
  View input = window_input(context, primitive);
  // Checking each tap costs too much where few channels follow it.
  const bool deep = wants_channels_last(context.graph, primitive);
  if (!deep) input = pad_input(context, primitive, input, window);

  Contraction op = {.dtype = input.dtype,
                    .rows = row_major(result.size() - 1),
                    .groups = groups,
                    .depth = {weights.shape[1], input.strides[1], weights.strides[1]}};
  Shape left_strides = {input.strides[0], weights.shape[1] * input.strides[1]};
  const Shape input_shape = input.shape;
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    const Dim stride = input.strides[axis + 2];
    left_strides.push_back(stride * window.strides[axis]);
    input.offset = input.offset - window.before[axis] * stride;
    DepthAxis tap = {window.sizes[axis], stride * window.dilations[axis],
                     weights.strides[axis + 2]};
    if (deep && !stays_inside(window, input_shape, result, axis))
      tap.bound = {static_cast<int>(axis) + 1, window.strides[axis], window.dilations[axis],
                   window.before[axis], input_shape[axis + 2]};
    op.taps.push_back(tap);
  }
  if (!deep && !op.taps.empty() &&
      input.strides[1] != 1) {  // The last taps are neighbours in memory.
    op.taps.insert(op.taps.begin(), op.depth);
    op.depth = op.taps.back();
    op.taps.pop_back();
  }
  op.left = call.access(input, left_strides);
  Shape right_strides(result.size());
  right_strides[1] = weights.strides[0];
  return finish_contraction(context, call, std::move(op), weights, right_strides,
                            channels_last(result.size()));
}

// Depthwise filters as [taps..., channels].
View filters_channels_last(const KernelContext& context, ValueId id) {
  const View& filters = context.storage.view(id);
  Axes order = row_major(filters.shape.size());
  std::rotate(order.begin(), order.begin() + 1, order.end());
  const auto is_constant = [](Dim dim) { return dim.is_constant(); };
  if (!is_fixed_constant(filters) || !context.graph.at(id).type.is_static() ||
      filters.shape[0] == 0 ||
      !std::all_of(filters.strides.begin(), filters.strides.end(), is_constant))
    return context.storage.in_order(id, order);
  const auto axis = [&](size_t i) {
    return PanelLayout::Axis{filters.shape[i].constant(), filters.strides[i].constant()};
  };
  PanelLayout layout = {.element_bytes = element_bytes(filters.dtype),
                        .columns = axis(0),
                        .depth = axis(1),
                        .width = axis(0).extent,
                        .block_depth = 1};
  for (size_t i = 2; i < order.size(); ++i) layout.taps.push_back(axis(i));
  View result = dense_view(filters.dtype, filters.shape, order);
  result.id = context.plan.packed(filters, layout).id;
  return result;
}

GeneratedKernel generate_sliding(const KernelContext& context, const Primitive& primitive,
                                 const Window& window, Combiner combiner, KernelCall& call) {
  const View input = window_input(context, primitive);
  WindowOperation op = {.dtype = input.dtype,
                        .combiner = combiner,
                        .window = window,
                        .input = call.access(input, input.strides),
                        .input_spatial = Shape(input.shape.begin() + 2, input.shape.end())};
  if (primitive.op() == Op::Convolution) {
    const View filters = filters_channels_last(context, primitive.operands[1]);
    Shape strides = filters.strides;
    std::swap(strides[0], strides[1]);
    op.weights = call.access(filters, strides);
  }
  return generate_window(call.fusion(), op, context.target);
}

}  // namespace

GeneratedKernel generate_anchor(const KernelContext& context, const Primitive& anchor,
                                KernelCall& call) {
  if (const auto* pool = std::get_if<WindowReduce>(&anchor.operation))
    return generate_sliding(context, anchor, pool->window, pool->combiner, call);
  const auto* convolution = std::get_if<Convolution>(&anchor.operation);
  if (convolution == nullptr) return generate_matmul(context, anchor, call);
  const Shape& filters = context.graph.at(anchor.operands[1]).type.shape;
  const bool depthwise = convolution->groups > 1 && filters[0] == convolution->groups &&
                         filters[1] == 1 && filters.size() > 2;
  return depthwise ? generate_sliding(context, anchor, convolution->window, Combiner::Add, call)
                   : generate_convolution(context, anchor, call);
}

}  // namespace onnxc
