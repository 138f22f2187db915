// Reductions and contractions.
#include <fmt/core.h>

#include <algorithm>

#include "ir/builder/emit.h"

namespace onnxc::inline ir {

using namespace builder;

namespace {

void check_reducible(Combiner combiner, Value x) {
  ONNXC_CHECK(combiner != Combiner::Replace);
  check_combinable(combiner, x);
}

void check_distances(const std::vector<int64_t>& distances, std::string_view what) {
  for (const int64_t distance : distances) {
    if (distance < 1 || distance > kMaxExtent)
      throw Error(Kind::InvalidAttribute,
                  fmt::format("a {} is {}, but must be from 1 to {}", what, distance, kMaxExtent));
  }
}

void require_window(Value x, const Window& window, const Shape& result_spatial) {
  Graph& graph = x.graph();
  const size_t rank = shape_of(x).size();
  for (const size_t count : {window.sizes.size(), window.strides.size(), window.dilations.size(),
                             window.before.size(), result_spatial.size()}) {
    if (count + 2 != rank)
      fail(graph, Kind::ShapeMismatch, "a window over {} axes does not fit {}",
           {Dim(static_cast<int64_t>(count)), x.type()});
  }
  check_distances(window.strides, "stride");
  check_distances(window.dilations, "dilation");
  require_extents(graph, window.sizes);
  for (const Dim size : result_spatial)
    require(graph, at_least(size, 0), Kind::ShapeMismatch, "a window of {} does not fit in {}",
            {window.sizes, x.type()});
  require_extents(graph, result_spatial);
}

Window resolved(const Graph& graph, Window window) {
  window.sizes = graph.resolve(std::move(window.sizes));
  window.before = graph.resolve(std::move(window.before));
  return window;
}

Shape joined(Shape front, std::span<const Dim> back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

// The type in which the products of `a` and `b` are summed.
DType contraction_type(Value a, Value b) {
  check_same_dtype(a, b);
  check_dtype(is_number(a.dtype()), a, "numbers");
  if (bit_width(a.dtype()) >= 32) return a.dtype();
  return is_float(a.dtype()) ? DType::F32 : DType::I32;
}

void require_filters(Value x, Value weights, const Window& window, int64_t groups) {
  Graph& graph = x.graph();
  if (groups < 1)
    throw Error(Kind::InvalidAttribute,
                fmt::format("the number of groups is {}, but must be positive", groups));
  const Shape filters = shape_of(weights);
  if (weights.rank() != x.rank())
    fail(graph, Kind::ShapeMismatch, "cannot convolve {} with filters {}, whose rank differs",
         {x.type(), weights.type()});
  require(graph, equal(x.dim(1), filters[1] * groups), Kind::ShapeMismatch,
          "cannot convolve {} with filters {}\n"
          "the input has {} channels, and the filters take {} ({} for each group, of {})",
          {x.type(), weights.type(), x.dim(1), filters[1] * groups, filters[1], Dim(groups)});
  require(graph, divides(groups, filters[0]), Kind::ShapeMismatch,
          "cannot convolve {} with filters {}\n{} filters do not divide into {} groups",
          {x.type(), weights.type(), filters[0], Dim(groups)});
  for (size_t axis = 0; axis < window.sizes.size(); ++axis)
    require(graph, equal(filters[axis + 2], window.sizes[axis]), Kind::ShapeMismatch,
            "the filters {} do not have the kernel's shape, {}", {weights.type(), window.sizes});
}

}  // namespace

Value reduce(Combiner combiner, Value x, const Axes& axes) {
  const Shape own = shape_of(x);
  check_reducible(combiner, x);
  Axes sorted = axes;
  Shape shape = own;
  for (int& axis : sorted) {
    axis = checked_axis(x.graph(), axis, own.size());
    shape[axis] = 1;
  }
  if (shape == own) return x;
  std::sort(sorted.begin(), sorted.end());
  sorted.erase(std::unique(sorted.begin(), sorted.end()), sorted.end());
  return emit(Reduce{combiner, std::move(sorted)}, {retyped(x, own)}, x.dtype(), shape);
}

Value arg_reduce(Combiner combiner, Value x, int axis, bool last) {
  ONNXC_CHECK(combiner == Combiner::Min || combiner == Combiner::Max);
  const Shape own = shape_of(x);
  check_reducible(combiner, x);
  axis = checked_axis(x.graph(), axis, own.size());
  Shape shape = own;
  shape[axis] = 1;
  require(x.graph(), at_least(own[axis], 1) || at_most(product(shape), 0), Kind::ShapeMismatch,
          "axis {} of {} is empty, so it has no extreme", {Dim(axis), x.type()});
  return emit(ArgReduce{combiner, axis, last}, {retyped(x, own)}, DType::I64, shape);
}

Value scan(Combiner combiner, Value x, int axis) {
  const Shape own = shape_of(x);
  check_reducible(combiner, x);
  axis = checked_axis(x.graph(), axis, own.size());
  if (own[axis] == 1) return x;
  return emit(Scan{combiner, axis}, {retyped(x, own)}, x.dtype(), own);
}

Value window_reduce(Combiner combiner, Value x, const Window& window, const Shape& result_spatial) {
  check_reducible(combiner, x);
  require_window(x, window, result_spatial);
  return emit(WindowReduce{combiner, resolved(x.graph(), window)}, {retyped(x, x.shape())},
              x.dtype(), joined({x.dim(0), x.dim(1)}, result_spatial));
}

Value matmul(Value a, Value b) {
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
      emit(MatMul{}, {matrices(a, left, {rows, inner}), matrices(b, right, {inner, columns})}, wide,
           joined(batch, Shape{rows, columns}));
  Shape shape = batch;
  if (a.rank() > 1) shape.push_back(rows);
  if (b.rank() > 1) shape.push_back(columns);
  return cast(retyped(result, shape), a.dtype());
}

Value convolution(Value x, Value weights, const Window& window, int64_t groups,
                  const Shape& result_spatial) {
  const DType wide = contraction_type(x, weights);
  require_window(x, window, result_spatial);
  require_filters(x, weights, window, groups);
  const Dim channels = x.graph().resolve(x.dim(1));
  const Dim group_channels = channels.is_constant() ? channels / groups : weights.dim(1);
  Shape image = x.shape();
  image[1] = group_channels * groups;
  const Shape filters = joined({weights.dim(0), group_channels}, window.sizes);
  const Value result = emit(Convolution{resolved(x.graph(), window), groups},
                            {retyped(cast(x, wide), image), retyped(cast(weights, wide), filters)},
                            wide, joined({image[0], filters[0]}, result_spatial));
  return cast(result, x.dtype());
}

}  // namespace onnxc::inline ir
