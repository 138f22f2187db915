// Describes matmuls and dense convolutions to their generators, in strides.
#include <algorithm>

#include "codegen/cpu/generators/block_matmul.h"
#include "codegen/cpu/generators/contraction.h"
#include "codegen/cpu/generators/map.h"
#include "codegen/cpu/generators/matrix_contraction.h"
#include "codegen/cpu/lower/anchors.h"
#include "codegen/cpu/lower/packing.h"
#include "codegen/cpu/lower/short_sums.h"
#include "ir/primitive.h"

namespace onnxc::codegen::cpu {
namespace {

loop::Opcode multiply_add_for(DType operand) {
  if (operand == DType::I16) return loop::Opcode::DotPairs;
  if (operand == DType::U8) return loop::Opcode::DotMixedBytes;
  if (operand == DType::I8) return loop::Opcode::DotSignedBytes;
  return operand == DType::BF16 ? loop::Opcode::DotBf16 : loop::Opcode::MultiplyAdd;
}

Contraction start_contraction(const Graph& graph, const Primitive& primitive) {
  return {.dtype = primitive.type.dtype,
          .multiply_add = multiply_add_for(graph.at(primitive.operands[0]).type.dtype)};
}

struct RightOperand {
  View view;  // Its depth counts words.
  bool packed = false;
  PanelLayout::Axis parts = {1, 0};  // Of a word, if it is packed.
  std::optional<WeightEncoding> encoding;
  std::optional<QuantisedMatrix> quantised;
  std::optional<ShortSums> short_sums;
  bool widens_left = false;  // From bytes to 16 bits.
};

RightOperand right_operand(const Lowering& context, const Primitive& primitive, int depth_axis) {
  const bool is_matmul = primitive.op() == Op::MatMul;
  RightOperand right = {.view = context.storage.in_memory(primitive.operands[1])};
  View& view = right.view;
  const int first_axis = is_matmul ? depth_axis : 0;
  right.packed = can_pack(view, first_axis) && !repeats_much(view, first_axis);
  if (!right.packed)
    return {in_words(context, primitive.operands[1], view, depth_axis, primitive.type.dtype)};
  right.parts = {bit_width(primitive.type.dtype) / bit_width(view.dtype),
                 view.strides[depth_axis].constant()};
  if (lacks_byte_dot(context.graph, primitive, context.target)) {
    if (const auto run = plan_bytes(context.graph, primitive, view, context.target).run) {
      right.short_sums = {*run};
    } else {
      right.widens_left = true;
      right.parts.extent = 2;
      right.encoding = {DType::I8};
    }
  }
  view.shape[depth_axis] = view.shape[depth_axis] / right.parts.extent;
  view.strides[depth_axis] = view.strides[depth_axis] * right.parts.extent;
  if (is_matmul) right.quantised = as_quantised_matrix(context.graph, view);
  if (right.quantised) {
    right.encoding = encoding_of(*right.quantised);
  } else if (is_widened(context.graph, view.id)) {
    view.id = context.graph.at(view.id).operands[0];
    view.dtype = context.graph.at(view.id).type.dtype;
    right.encoding = {view.dtype};
  }
  return right;
}

// `right_strides` are along the axes of the result.
GeneratedKernel finish_contraction(const Lowering& context, KernelCall& call, Contraction op,
                                   const RightOperand& right, const Shape& right_strides,
                                   const Axes& order) {
  op.right.strides = opt::permuted(right_strides, order);
  op.packed = right.packed;
  op.encoding = right.encoding;
  if (const auto matrix =
          choose_matrix_tiling(call.fusion(), op, context.target, context.is_for_host)) {
    const PanelLayout layout =
        matrix_panel_layout(call.fusion(), op, *matrix, right.view.dtype, right.parts);
    op.right = call.access(packed(context.plan, right.view, layout), right_strides);
    return generate_matrix_contraction(call.fusion(), op, *matrix);
  }
  op.short_sums = right.short_sums;
  if (right.widens_left) op.multiply_add = loop::Opcode::DotPairs;
  const Tiling tiling = choose_tiling(call.fusion(), op, context.target);
  View panels = right.view;
  if (right.quantised) {
    panels = packed(context.plan, right.view.id, *right.quantised, tiling.width());
  } else if (right.packed) {
    const PanelLayout layout =
        panel_layout(call.fusion(), op, tiling, right.view.dtype, right.parts);
    panels = op.short_sums
                 ? packed_for_short_sums(context, right.view, layout, tiling.lanes, call, op)
                 : packed(context.plan, right.view, layout);
  }
  op.right = call.access(panels, right_strides);
  return generate_contraction(call.fusion(), op, tiling);
}

// The left operand of an Int8Blocks matmul in blocks, or with `dequantise` as what they stand for.
View round_blocks(const Lowering& context, const Primitive& matmul, bool dequantise) {
  const View& left = context.storage.view(matmul.operands[0]);
  const Axes order = opt::row_major(left.shape.size());
  const Dim bytes = product(left.shape) / kInt8Block * kInt8BlockBytes;
  View rounded = dequantise ? context.plan.allocate(DType::F32, left.shape, order)
                            : context.plan.allocate(DType::U8, {bytes}, {0});
  KernelCall call(context, left.shape, order);
  call.read(left);
  const int buffer = call.fill(rounded);
  call.add_step(generate_block_rounding(call.fusion(), buffer, dequantise), matmul.origins);
  return rounded;
}

GeneratedKernel generate_int8_blocks(const Lowering& context, const Primitive& matmul,
                                     const RightOperand& right, KernelCall& call) {
  const QuantisedMatrix& weights = right.quantised.value();
  const View rounded = context.storage.converted(
      matmul.operands[0], [&] { return round_blocks(context, matmul, /*dequantise=*/false); });
  const View panels =
      packed(context.plan, right.view.id, weights, block_matmul_panel(context.target).width());
  const Shape no_strides(matmul.type.shape.size());
  const BlockMatmul op = {call.access(rounded, no_strides).buffer,
                          call.access(panels, no_strides).buffer, weights.depth,
                          encoding_of(weights)};
  return generate_block_matmul(call.fusion(), op, context.target);
}

// Moves the window's padding into memory.
View pad_input(const Lowering& context, const Primitive& convolution, const View& input,
               Window& window) {
  Shape before(input.shape.size());
  const Shape shape = absorb_padding(window, input.shape, convolution.type.shape, before);
  if (shape == input.shape) return input;
  const View zero = {.source = View::Source::Position, .dtype = input.dtype};
  const Axes order = dominant_order(input, context.plan.hints());
  View padded = context.plan.allocate(input.dtype, shape, order);
  context.storage.pad(input, zero, before, padded, order, convolution.origins);
  return padded;
}

// The planes of an image's few channels as one plane of words. Shifts are quicker than a transpose.
View interleave_planes(const Lowering& context, ValueId id, const View& planes, int depth_axis) {
  const int bits = bit_width(planes.dtype);
  Shape shape = planes.shape;
  shape[depth_axis] = 1;
  const Axes order = dominant_order(planes, context.plan.hints());
  KernelCall call(context, shape, order);
  const auto compute = [&](Operation operation, std::vector<TermId> operands) {
    return call.add({.kind = Term::Kind::Compute,
                     .dtype = DType::U32,
                     .operation = std::move(operation),
                     .operands = std::move(operands)});
  };
  std::optional<TermId> word;
  for (int part = 0; part * bits < bit_width(DType::U32); ++part) {
    Shape start(shape.size());
    start[depth_axis] = part;
    View plane = part_of(planes, start, shape);
    plane.dtype = bits == 8 ? DType::U8 : DType::U16;
    const TermId shift = call.add({.kind = Term::Kind::Literal,
                                   .dtype = DType::U32,
                                   .literal = Tensor::of_integers(DType::U32, {}, {part * bits})});
    const TermId moved =
        compute(Binary{BinaryOp::ShiftLeft}, {compute(Cast{}, {call.read(plane)}), shift});
    word = word ? compute(Binary{BinaryOp::Or}, {*word, moved}) : moved;
  }
  View words = context.plan.allocate(DType::U32, shape, order);
  call.write(words, word.value());
  GeneratedKernel kernel = generate_map(call.fusion(), context.target);
  kernel.name = "copy";
  call.add_step(kernel, context.graph.at(id).origins);
  return words;
}

}  // namespace

View in_words(const Lowering& context, ValueId id, View view, int depth_axis, DType word) {
  const int parts = bit_width(word) / bit_width(view.dtype);
  if (parts == 1) return view;
  if (view.shape[depth_axis] == parts && view.strides[depth_axis] != 1 && bit_width(word) == 32 &&
      view.source == View::Source::Buffer) {
    view = interleave_planes(context, id, view, depth_axis);
    view.dtype = word;
    view.strides[depth_axis] = 1;
    return view;
  }
  Shape steps = view.strides;
  steps[depth_axis] = view.offset;
  if (view.strides[depth_axis] != 1 ||
      std::any_of(steps.begin(), steps.end(), [&](Dim step) { return step % parts != 0; })) {
    Axes order = dominant_order(view, context.plan.hints());
    std::erase(order, depth_axis);
    order.push_back(depth_axis);
    view = context.storage.in_order(id, order);
  }
  view.dtype = word;
  view.offset = view.offset / parts;
  for (Dim& stride : view.strides) stride = stride / parts;
  view.shape[depth_axis] = view.shape[depth_axis] / parts;
  view.strides[depth_axis] = 1;
  return view;
}

GeneratedKernel generate_matmul(const Lowering& context, const Primitive& matmul,
                                KernelCall& call) {
  const int row_axis = static_cast<int>(matmul.type.shape.size()) - 2;
  const RightOperand right = right_operand(context, matmul, row_axis);
  const bool same_rows = std::equal(matmul.type.shape.begin(), matmul.type.shape.end() - 1,
                                    context.storage.view(matmul.operands[0]).shape.begin());
  const bool rounds = compute_type(matmul.operation) == ComputeType::Int8Blocks;
  if (rounds && right.quantised && suits_block_matmul(encoding_of(*right.quantised)) && same_rows)
    return generate_int8_blocks(context, matmul, right, call);

  Contraction op = start_contraction(context.graph, matmul);
  const ValueId id = matmul.operands[0];
  const View left = rounds ? round_blocks(context, matmul, /*dequantise=*/true)
                           : in_words(context, id,
                                      right.widens_left ? widen_bytes(context, matmul, row_axis + 1)
                                                        : context.storage.in_memory(id),
                                      row_axis + 1, op.dtype);
  op.depth = {right.view.shape[row_axis], left.strides.back(), right.view.strides[row_axis]};
  Shape left_strides = left.strides;
  Shape right_strides = right.view.strides;
  left_strides.back() = 0;
  right_strides[row_axis] = 0;
  // Batch axes along which the right operand stays the same are only more rows.
  for (int axis = 0; axis <= row_axis; ++axis)
    (right_strides[axis] == 0 ? op.rows : op.batch).push_back(axis);
  op.left = call.access(left, left_strides);
  return finish_contraction(context, call, std::move(op), right, right_strides,
                            opt::row_major(left.shape.size()));
}

GeneratedKernel generate_convolution(const Lowering& context, const Primitive& primitive,
                                     KernelCall& call) {
  auto [window, groups, compute] = std::get<Convolution>(primitive.operation);
  const Shape& result = primitive.type.shape;
  const RightOperand right = right_operand(context, primitive, 1);
  const View& weights = right.view;
  Contraction op = start_contraction(context.graph, primitive);
  View input = in_words(
      context, primitive.operands[0],
      right.widens_left ? widen_bytes(context, primitive, 1) : window_input(context, primitive), 1,
      op.dtype);
  // Checking each tap costs too much where few channels follow it.
  const bool deep = wants_nhwc(context.graph, primitive);
  if (!deep) input = pad_input(context, primitive, input, window);

  op.rows = opt::row_major(result.size() - 1);
  op.groups = groups;
  op.depth = {weights.shape[1], input.strides[1], weights.strides[1]};
  Shape left_strides = {input.strides[0], weights.shape[1] * input.strides[1]};
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    const Dim stride = input.strides[axis + 2];
    left_strides.push_back(stride * window.strides[axis]);
    input.offset = input.offset - window.before[axis] * stride;
    DepthAxis tap = {window.sizes[axis], stride * window.dilations[axis],
                     weights.strides[axis + 2]};
    if (deep && !stays_inside(window, input.shape, result, axis))
      tap.bound = {static_cast<int>(axis) + 1, window.strides[axis], window.dilations[axis],
                   window.before[axis], input.shape[axis + 2]};
    op.taps.push_back(tap);
  }
  // The innermost loop takes the last taps where they are the neighbours in memory.
  if (!deep && !op.taps.empty() &&
      (input.strides[1] != 1 || (op.depth.extent == 1 && op.taps.back().left_stride == 1))) {
    op.taps.insert(op.taps.begin(), op.depth);
    op.depth = op.taps.back();
    op.taps.pop_back();
  }
  op.left = call.access(input, left_strides);
  Shape right_strides(result.size());
  right_strides[1] = weights.strides[0];
  return finish_contraction(context, call, std::move(op), right, right_strides,
                            opt::nhwc(result.size()));
}

}  // namespace onnxc::codegen::cpu
