#include "codegen/gpu/lower/matrix_vector.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "codegen/gpu/generators/matrix_vector.h"
#include "codegen/lower/weights.h"
#include "ir/evaluator/evaluate.h"

namespace onnxc::codegen::gpu {
namespace {

// The tile for a dynamic number of rows, once there is more than one.
constexpr int kSomeRows = 4;

bool has_whole_zero_points(const Graph& graph, ValueId dequantize) {
  const auto is_small_integer = [](double x) { return x >= -128 && x < 256 && x == std::floor(x); };
  return std::ranges::all_of(evaluate_constant(graph, graph.at(dequantize).operands[1]).to_floats(),
                             is_small_integer);
}

// The view's own depth is the axis at `depth_axis`, and along that axis of the result it is still.
StridedOperand along_result(const View& view, int depth_axis) {
  StridedOperand operand = {.dtype = view.dtype, .offset = view.offset, .strides = view.strides};
  operand.strides.push_back(std::exchange(operand.strides[depth_axis], 0));
  return operand;
}

}  // namespace

std::optional<QuantisedWeights> pack_quantised(const Lowering& context, const View& right,
                                               KernelCall& call) {
  const int depth_axis = static_cast<int>(right.shape.size()) - 2;
  if (!can_pack(right, depth_axis) || repeats_much(right, depth_axis)) return std::nullopt;
  const std::optional<QuantisedMatrix> matrix = as_quantised_matrix(context.graph, right);
  if (!matrix || matrix->group % QuantisedWeights::kShortestChunk != 0) return std::nullopt;
  QuantisedWeights weights = {*matrix, has_whole_zero_points(context.graph, right.id)};
  // No other form of a constant begins with a negative number.
  const View packed = context.plan.transformed(
      right.id, {-1, matrix->depth, matrix->depth_stride, matrix->columns, matrix->column_stride},
      DType::U8, weights.bytes(),
      [weights, id = right.id](const Graph& graph, std::span<std::byte> to) {
        pack_quantised_weights(weights, quantised_elements(graph, id), to);
      });
  weights.buffer = call.access(packed, Shape(right.shape.size())).buffer;
  return weights;
}

Condition lower_few_rows(const Lowering& context, const Primitive& matmul, const View& left,
                         const RightOperand& right, KernelCall& call, const Nodes& nodes) {
  const Shape& extents = call.fusion().extents;
  const int row_axis = static_cast<int>(extents.size()) - 2;
  MatrixVector op = {.dtype = matmul.type.dtype,
                     .compute = compute_type(matmul.operation),
                     .depth = right.view.shape[row_axis],
                     .left = along_result(left, row_axis + 1),
                     .right = along_result(right.view, row_axis),
                     .quantised = right.quantised};
  // Batch axes along which the right operand stays the same are only more rows.
  Dim static_rows = 1;
  for (int axis = 0; axis <= row_axis; ++axis) {
    if (extents[axis] == 1) continue;
    const bool is_row = op.right.strides[axis] == 0;
    (is_row ? op.rows : op.batch).push_back(axis);
    if (is_row && extents[axis].is_constant()) static_rows = static_rows * extents[axis];
  }
  const Dim rows = extent_of(call.fusion(), op.rows);
  if (static_rows.constant() > kFewRows || at_most(rows, kFewRows).disproved())
    return at_least(0, 0);

  KernelCall own = call;
  op.left.buffer = own.access(left, left.strides).buffer;
  if (!op.quantised) op.right.buffer = own.access(right.view, right.view.strides).buffer;
  const auto add = [&](int tile_rows, int most_rows, const Condition& condition) {
    if (condition.disproved()) return;
    op.tile_rows = tile_rows;
    op.most_rows = most_rows;
    const MatrixVectorTiling tiling =
        choose_tiling(own.fusion(), op, context.gpu, std::cref(context.plan.hints()));
    int partial_sums = 0;
    if (tiling.partial_sums != 0)
      partial_sums = own.access(context.plan.allocate(op.dtype, {tiling.partial_sums}, {0}),
                                Shape(extents.size()))
                         .buffer;
    own.add_alternative(generate_matrix_vector(own.fusion(), op, tiling, partial_sums, context.gpu),
                        condition, nodes);
  };
  // Dynamic rows may come in multiples, as the queries do that share their keys.
  int least = rows == 0 ? 1 : kFewRows;
  while (rows % least != 0) --least;
  if (rows.is_constant()) {
    add(least, least, at_most(rows, least));
  } else if (least < kSomeRows && right.view.source == View::Source::Constant) {
    add(least, least, at_most(rows, least));
    add(kSomeRows, kFewRows, at_least(rows, least + 1) && at_most(rows, kFewRows));
  } else {
    add(least, kFewRows, at_most(rows, kFewRows));
  }
  call.follow(own);
  return at_least(rows, kFewRows + 1);
}

Condition lower_few_pixels(const Lowering& context, const Primitive& convolution, const View& input,
                           const View& filters, KernelCall& call, const Nodes& nodes) {
  const auto& operation = std::get<Convolution>(convolution.operation);
  const auto is_one_pixel = [](const Shape& shape) {
    return product(std::span(shape).subspan(2)) == 1;
  };
  const auto is_zero = [](Dim before) { return before == 0; };
  if (operation.groups != 1 || !is_one_pixel(input.shape) || !is_one_pixel(filters.shape) ||
      !is_one_pixel(convolution.type.shape) ||
      !std::ranges::all_of(operation.window.before, is_zero))
    return at_least(0, 0);
  const auto in_order = [](View view, const Axes& order) {
    view.shape = opt::permuted(view.shape, order);
    view.strides = opt::permuted(view.strides, order);
    return view;
  };
  Axes reversed = opt::row_major(filters.shape.size());
  std::ranges::reverse(reversed);
  return lower_few_rows(context, convolution, in_order(input, opt::nhwc(input.shape.size())),
                        {in_order(filters, reversed)}, call, nodes);
}

}  // namespace onnxc::codegen::gpu
