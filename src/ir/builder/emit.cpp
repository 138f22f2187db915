#include "ir/builder/emit.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/support/limits.h"
#include "ir/dim/node.h"

namespace onnxc::inline ir::builder {
namespace {

static_assert(kMaxExtent == int64_t{1} << 48);
constexpr const char* kTooLarge =
    "a tensor of shape {} is too large: the limit is 2^48 along an axis, and 2^63 - 1 elements";

void check_size(const Shape& shape) {
  check_rank(shape.size());
  int64_t count = std::find(shape.begin(), shape.end(), Dim(0)) == shape.end() ? 1 : 0;
  for (const Dim dim : shape) {
    if (!dim.is_constant()) continue;
    if (dim.constant() > kMaxExtent || __builtin_mul_overflow(count, dim.constant(), &count))
      throw Error(Kind::LimitExceeded, fmt::format(kTooLarge, to_string(shape)));
  }
}

Shape with_leading_ones(Shape shape, size_t rank) {
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

}  // namespace

Value emit(Graph& graph, Operation operation, const std::vector<Value>& operands,
           const TypeHint& hint) {
  Type type = infer_type(graph, operation, operands, hint);
  type.shape = graph.resolve(std::move(type.shape));
  check_size(type.shape);
  // An equality may show only now that an extent is negative.
  for (const Dim dim : type.shape) {
    if (dim.range().max < 0) require_extents(graph, type.shape);
  }
  if (auto elements = fold(operation, operands, type))
    return from_dims(graph, type, std::move(*elements));
  return graph.add(std::move(operation), operands, std::move(type));
}

std::vector<Binding> unbound_extents(const Graph& graph, const Type& type) {
  std::vector<Binding> bindings;
  for (int axis = 0; type.is_tensor() && axis < std::ssize(type.shape); ++axis) {
    const auto here = type.shape.begin() + axis;
    if (dims::is_symbol(*here) && !graph.binder_of(here->newest_symbol()) &&
        std::find(type.shape.begin(), here, *here) == here)
      bindings.push_back({here->newest_symbol(), axis});
  }
  return bindings;
}

Value from_dims(Graph& graph, const Type& type, std::vector<Dim> elements) {
  elements = graph.resolve(std::move(elements));
  std::vector<int64_t> numbers;
  for (const Dim element : elements) {
    if (!element.is_constant()) return graph.add(DimsAsValue{std::move(elements)}, {}, type);
    numbers.push_back(element.constant());
  }
  return constant(graph, Tensor::of_integers(type.dtype, type.extents(), numbers));
}

void check_rank(size_t rank) {
  if (rank > kMaxRank)
    throw Error(Kind::LimitExceeded,
                fmt::format("a tensor has rank {}, and the limit is {}", rank, kMaxRank));
}

Shape shape_of(Value x) {
  check_dtype(x.type().is_ranked_tensor(), x.type(), "a tensor of known rank");
  return x.graph().resolve(x.shape());
}

bool is_number(DType dtype) { return is_float(dtype) || is_integer(dtype); }

void check_dtype(bool accepted, const Type& operand, std::string_view expected) {
  if (!accepted)
    throw Error(Kind::TypeMismatch,
                fmt::format("an operand is {}, but must be {}", to_string(operand), expected));
}

void check_same_dtype(const Type& a, const Type& b) {
  if (a.dtype != b.dtype)
    throw Error({.kind = Kind::TypeMismatch,
                 .message = fmt::format("the operands {} and {} differ in element type",
                                        to_string(a), to_string(b)),
                 .advice = "ONNX never converts implicitly: one of them needs a Cast"});
}

int checked_axis(Graph& graph, int axis, size_t rank) {
  const auto count = static_cast<int>(rank);
  if (axis < -count || axis >= count)
    fail(graph, Kind::InvalidAttribute, "axis {} is out of range for rank {}",
         {Dim(axis), Dim(count)});
  return axis < 0 ? axis + count : axis;
}

void require_extents(Graph& graph, const Shape& shape) {
  check_rank(shape.size());
  for (const Dim dim : shape) {
    if (dim.range().min < 0)
      require(graph, at_least(dim, 0), Kind::ShapeMismatch,
              "the shape {} has the negative dimension {}", {shape, dim});
    if (dims::is_wild(dim))
      require(graph, at_most(dim, kMaxExtent), Kind::LimitExceeded, kTooLarge, {shape});
  }
}

Value retyped(Value x, const Shape& shape) {
  Graph& graph = x.graph();
  const Type type{.dtype = x.dtype(), .shape = graph.resolve(shape)};
  if (x.type() == type) return x;
  if (x.op() == Op::Reshape) x = x.operand(0);
  if (x.type() == type) return x;
  // The counts differ where a guard on symbols that are gone from both shapes is sure to fail.
  if (const auto* known = x.as<Constant>();
      known && type.is_static() && product(type.shape) == known->tensor.size())
    return constant(graph, known->tensor.reshaped(type.extents()));
  return emit(graph, Reshape{}, {x}, {.shape = type.shape});
}

void require_stretch(Value x, const Shape& shape) {
  Graph& graph = x.graph();
  const Shape own = shape_of(x);
  if (own.size() > shape.size())
    fail(graph, Kind::ShapeMismatch, "cannot broadcast {} to {}, which has a lower rank",
         {x.type(), shape});
  for (size_t i = 1; i <= own.size(); ++i) {
    const Dim from = own[own.size() - i];
    const Dim to = graph.resolve(shape[shape.size() - i]);
    if (from == to || from == 1) continue;
    require(graph, equal(from, to) || equal(from, 1), Kind::ShapeMismatch,
            "cannot broadcast {} to {}\nthe dimension {} is neither {} nor 1",
            {x.type(), shape, from, to});
  }
}

Value stretched(Value x, const Shape& shape) {
  const Shape own = with_leading_ones(shape_of(x), shape.size());
  Shape target = x.graph().resolve(shape);
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (own[axis] == 1) target[axis] = 1;
  }
  x = retyped(x, own);
  return own == target ? x : emit(x.graph(), Broadcast{}, {x}, {.shape = target});
}

Shape broadcast_pair(Graph& graph, const Shape& a, const Shape& b, std::string_view format,
                     const std::vector<MessagePart>& parts) {
  const size_t rank = std::max(a.size(), b.size());
  Shape result = with_leading_ones(a, rank);
  const Shape other = with_leading_ones(b, rank);
  for (size_t axis = 0; axis < rank; ++axis) {
    const Dim left = graph.resolve(result[axis]);
    const Dim right = graph.resolve(other[axis]);
    if (left != right && left != 1 && right != 1) {
      std::vector<MessagePart> all_parts = parts;
      all_parts.insert(all_parts.end(), {left, right});
      require(graph, equal(left, right) || equal(left, 1) || equal(right, 1), Kind::ShapeMismatch,
              std::string(format) + "\nthe dimensions {} and {} differ, and neither is 1",
              all_parts);
    }
    result[axis] = broadcast(left, right);
  }
  return graph.resolve(std::move(result));
}

}  // namespace onnxc::inline ir::builder
