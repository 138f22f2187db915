#include <fmt/core.h>

#include <algorithm>

#include "ir/builder/emit.h"
#include "ir/dim/node.h"

namespace onnxc::inline ir {

Value input(Graph& graph, std::string name, Type type) {
  builder::check_rank(type.shape.size());
  std::vector<Binding> bindings;
  for (int axis = 0; type.is_tensor() && axis < std::ssize(type.shape); ++axis) {
    Dim& dim = type.shape[axis];
    if (dim == kUnknownExtent)
      dim =
          graph.dims().new_symbol(fmt::format("{}_{}", name, axis),
                                  fmt::format("dimension {} of input '{}'", axis, printable(name)));
    const auto here = type.shape.begin() + axis;
    if (dims::is_symbol(dim) && !graph.binder_of(dim.newest_symbol()) &&
        std::find(type.shape.begin(), here, dim) == here)
      bindings.push_back({dim.newest_symbol(), axis});
  }
  return graph.add(Input{std::move(name)}, {}, std::move(type), std::move(bindings));
}

Value constant(Graph& graph, Tensor tensor) {
  builder::check_rank(tensor.rank());
  Type type{.dtype = tensor.dtype(), .shape = to_shape(tensor.extents())};
  return graph.add(Constant{std::move(tensor)}, {}, std::move(type));
}

Value scalar(Graph& graph, DType dtype, double number) {
  if (!builder::is_number(dtype) && dtype != DType::Bool)
    throw Error(Kind::TypeMismatch,
                fmt::format("an operand has {} elements, but must be numbers", name_of(dtype)));
  return constant(graph, Tensor::of_floats(dtype, {}, {number}));
}

Value scalar_like(Value value, double number) {
  return scalar(value.graph(), value.dtype(), number);
}

Value full(Value scalar, const Shape& shape) { return broadcast_to(reshape(scalar, {}), shape); }

Value iota(Graph& graph, Dim count) {
  const Shape shape = {count};
  builder::require_extents(graph, shape);
  return builder::emit(graph, Iota{}, {}, DType::I64, shape);
}

Value iota(Graph& graph, const Shape& shape, int axis) {
  axis = builder::checked_axis(graph, axis, shape.size());
  Shape along_axis(shape.size(), 1);
  along_axis[axis] = shape[axis];
  return builder::retyped(iota(graph, shape[axis]), along_axis);
}

Value dim_value(Graph& graph, Dim dim) {
  return builder::from_dims(graph, {.dtype = DType::I64}, {dim});
}

Value dims_value(Graph& graph, const Shape& dims) {
  return builder::from_dims(graph, {.dtype = DType::I64, .shape = {std::ssize(dims)}}, dims);
}

}  // namespace onnxc::inline ir
