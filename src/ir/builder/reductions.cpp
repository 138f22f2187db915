// The builder for reductions and contractions.
#include <set>

#include "ir/builder/emit.h"

namespace onnxc::inline ir {

using namespace builder;

namespace {

Shape joined(Shape front, std::span<const Dim> back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// The type in which the products of `a` and `b` are summed.
DType contraction_type(Value a, Value b) {
  check_same_dtype(a.type(), b.type());
  check_dtype(is_number(a.dtype()), a.type(), "numbers");
  if (bit_width(a.dtype()) >= 32) return a.dtype();
  return is_float(a.dtype()) ? DType::F32 : DType::I32;
}

}  // namespace

Value reduce(Combiner combiner, Value x, const Axes& axes) {
  Graph& graph = x.graph();
  const Shape own = shape_of(x);
  std::set<int> sorted;
  for (const int axis : axes) sorted.insert(checked_axis(graph, axis, own.size()));
  const Reduce operation = {combiner, {sorted.begin(), sorted.end()}};
  return guard_type(graph, operation, {x}).shape == own ? x : build(graph, operation, {x});
}

Value arg_reduce(Combiner combiner, Value x, int axis, bool last) {
  axis = checked_axis(x.graph(), axis, shape_of(x).size());
  return build(x.graph(), ArgReduce{combiner, axis, last}, {x});
}

Value scan(Combiner combiner, Value x, int axis) {
  const Shape own = shape_of(x);
  const Scan operation = {combiner, checked_axis(x.graph(), axis, own.size())};
  guard_type(x.graph(), operation, {x});
  return own[operation.axis] == 1 ? x : build(x.graph(), operation, {x});
}

Value window_reduce(Combiner combiner, Value x, const Window& window, const Shape& result_spatial) {
  return build(x.graph(), WindowReduce{combiner, window}, {x}, {.shape = result_spatial});
}

Value matmul(Value a, Value b, ComputeType compute) {
  Graph& graph = a.graph();
  Shape left = shape_of(a);
  Shape right = shape_of(b);
  const DType wide = contraction_type(a, b);
  const std::string problem = "MatMul cannot multiply {} by {}";
  if (left.empty() || right.empty())
    fail(graph, Kind::ShapeMismatch, problem + "\nit takes no scalars", {a.type(), b.type()});
  if (a.rank() == 1) left.insert(left.begin(), 1);
  if (b.rank() == 1) right.emplace_back(1);

  const Dim rows = left[left.size() - 2];
  const Dim depth = left.back();
  const Dim right_depth = right[right.size() - 2];
  const Dim columns = right.back();
  require(graph, equal(depth, right_depth), Kind::ShapeMismatch,
          problem + "\nthe inner dimensions are {} and {}",
          {a.type(), b.type(), depth, right_depth});
  const Dim inner = right_depth.is_constant() ? right_depth : depth;
  left.resize(left.size() - 2);
  right.resize(right.size() - 2);
  const Shape batch = broadcast_pair(graph, left, right, problem, {a.type(), b.type()});

  const auto matrices = [&](Value x, const Shape& own_batch, const Shape& matrix) {
    return stretched(retyped(cast(x, wide), joined(own_batch, matrix)), joined(batch, matrix));
  };
  const Value result =
      emit(graph, MatMul{compute},
           {matrices(a, left, {rows, inner}), matrices(b, right, {inner, columns})});
  Shape shape = batch;
  if (a.rank() > 1) shape.push_back(rows);
  if (b.rank() > 1) shape.push_back(columns);
  return cast(retyped(result, shape), a.dtype());
}

Value convolution(Value x, Value weights, const Window& window, int64_t groups,
                  const Shape& result_spatial, ComputeType compute) {
  Graph& graph = x.graph();
  const DType wide = contraction_type(x, weights);
  Convolution operation = {window, groups, compute};
  guard_type(graph, operation, {x, weights}, {.shape = result_spatial});
  operation.window.sizes = graph.resolve(window.sizes);
  operation.window.before = graph.resolve(window.before);
  const Dim channels = graph.resolve(x.dim(1));
  const Dim group_channels = channels.is_constant() ? channels / groups : weights.dim(1);
  Shape image = x.shape();
  image[1] = group_channels * groups;
  const Shape filters = joined({weights.dim(0), group_channels}, window.sizes);
  const Value result =
      emit(graph, operation, {retyped(cast(x, wide), image), retyped(cast(weights, wide), filters)},
           {.shape = result_spatial});
  return cast(result, x.dtype());
}

}  // namespace onnxc::inline ir
