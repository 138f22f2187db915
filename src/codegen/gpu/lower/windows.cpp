// Describes pools and convolutions in narrow groups to their generator, in strides.
#include <algorithm>
#include <functional>
#include <utility>

#include "codegen/gpu/generators/window.h"
#include "codegen/gpu/lower/lowering.h"
#include "codegen/lower/weights.h"
#include "ir/evaluator/evaluate.h"
#include "ir/evaluator/offsets.h"

namespace onnxc::codegen::gpu {
namespace {

// With fewer inputs or outputs, a group would leave most of a tile of the tensor cores idle.
constexpr int64_t kWideGroup = 16;

bool has_narrow_groups(const Graph& graph, const Primitive& anchor) {
  const auto* convolution = std::get_if<Convolution>(&anchor.operation);
  if (convolution == nullptr || convolution->groups == 1) return false;
  const Shape& filters = graph.at(anchor.operands[1]).type.shape;
  return filters[1].range().max < kWideGroup ||
         (filters[0] / convolution->groups).range().max < kWideGroup;
}

StridedOperand operand_in_order(const View& view, const Axes& order, KernelCall& call) {
  return {view.dtype, call.access(view, view.strides).buffer, view.offset,
          opt::permuted(view.strides, order)};
}

// A copy of the constant that lies in this order.
View packed(const Lowering& context, const View& filters, const Axes& order) {
  Extents extents;
  eval::Strides strides;
  // No other form of a constant begins with this number.
  std::vector<int64_t> form = {-2, filters.offset.constant()};
  for (const int axis : order) {
    extents.push_back(filters.shape[axis].constant());
    strides.push_back(filters.strides[axis].constant());
    form.insert(form.end(), {extents.back(), strides.back()});
  }
  const auto fill = [=, id = filters.id, first = filters.offset.constant()](
                        const Graph& graph, std::span<std::byte> to) {
    const Tensor copy = eval::copy_view(evaluate_constant(graph, id), extents, strides, first);
    std::copy_n(copy.bytes(), copy.byte_size(), to.begin());
  };
  View result = opt::dense_view(filters.dtype, filters.shape, order);
  result.id =
      context.plan
          .transformed(filters.id, std::move(form), filters.dtype, element_count(extents), fill)
          .id;
  return result;
}

void add_filters(const Lowering& context, const Primitive& anchor, KernelCall& call,
                 WindowOperation& op) {
  const auto& convolution = std::get<Convolution>(anchor.operation);
  View filters = context.storage.in_memory(anchor.operands[1]);
  Axes order = opt::row_major(filters.shape.size());
  std::ranges::rotate(order, order.begin() + 1);
  if (can_pack(filters, 0) && !repeats_much(filters, 0) && product(filters.shape) != 0)
    filters = packed(context, filters, order);
  op.compute = convolution.compute;
  op.filters = operand_in_order(filters, order, call);
  op.group_inputs = filters.shape[1];
  op.group_outputs = filters.shape[0] / convolution.groups;
}

// The kernel skips padding, so any but zeros has to be in memory.
View with_padding(const Lowering& context, const Primitive& anchor, const View& input,
                  Window& window) {
  Shape before(input.shape.size());
  const Shape shape = absorb_padding(window, input.shape, anchor.type.shape, before);
  if (shape == input.shape) return input;
  const Axes order = opt::nhwc(shape.size());
  View padded = context.plan.allocate(input.dtype, shape, order);
  context.storage.pad(input, context.storage.view(anchor.operands[2]), before, padded, order,
                      anchor.origins);
  return padded;
}

}  // namespace

bool lower_window(const Lowering& context, const Primitive& anchor, KernelCall& call,
                  const Nodes& nodes) {
  const auto* pool = std::get_if<WindowReduce>(&anchor.operation);
  if (pool == nullptr && !has_narrow_groups(context.graph, anchor)) return false;
  Window window = pool != nullptr ? pool->window : std::get<Convolution>(anchor.operation).window;
  View input = context.storage.in_memory(anchor.operands[0]);
  if (anchor.operands.size() > 2) input = with_padding(context, anchor, input, window);
  WindowOperation op = {.dtype = anchor.type.dtype,
                        .input = operand_in_order(input, opt::nhwc(input.shape.size()), call),
                        .input_spatial = Shape(input.shape.begin() + 2, input.shape.end())};
  op.window = std::move(window);
  if (pool != nullptr) {
    op.combiner = pool->combiner;
  } else {
    add_filters(context, anchor, call, op);
  }
  const WindowTiling tiling =
      choose_tiling(call.fusion(), op, context.gpu, std::cref(context.plan.hints()));
  call.add_step(generate_window(call.fusion(), op, tiling, context.gpu), nodes);
  return true;
}

}  // namespace onnxc::codegen::gpu
