#include "ir/library/operands.h"

#include <fmt/core.h>

#include "base/support/diagnostic.h"

namespace onnxc::inline ir {

void expect_operand(const Type& type, bool fits, std::string_view expected) {
  if (fits) return;
  throw Error({.kind = Kind::TypeMismatch,
               .message = fmt::format("an operand is {}, not {}", to_string(type), expected),
               .found = to_string(type),
               .expected = std::string(expected)});
}

void expect_tensor(const Type& type, DType dtype, int rank) {
  if (type.is_ranked_tensor() && type.dtype == dtype && std::ssize(type.shape) == rank) return;
  expect_operand(type, false, fmt::format("a tensor of {} with rank {}", name_of(dtype), rank));
}

Tensor checked_tensor(const RuntimeValue& operand, DType dtype, int rank) {
  const Tensor& tensor = operand.tensor();
  if (tensor.dtype() != dtype || tensor.rank() != rank)
    expect_tensor({tensor.dtype(), to_shape(tensor.extents())}, dtype, rank);
  return tensor.aligned();
}

void reject_tables() { throw Error(Kind::InvalidValue, "the kernel's tables do not fit together"); }

Dim size_in(const Type& type) {
  expect_operand(type, type.is_ranked_tensor() && type.shape.size() == 2, "a size, as u8[?,0]");
  return type.shape[0];
}

bool is_container(const Type& type, Container container) {
  return !type.is_tensor() && type.containers.front() == container;
}

Type container_of(Container container, Type item) {
  item.containers.insert(item.containers.begin(), container);
  return item;
}

Type item_of(Type container) {
  container.containers.erase(container.containers.begin());
  if (container.is_tensor()) container.bottom = false;
  return container;
}

Type bottom_container(std::vector<Container> containers, DType dtype) {
  return {.dtype = dtype, .ranked = false, .containers = std::move(containers), .bottom = true};
}

int checked_axis(int64_t axis, size_t rank) {
  const auto axes = static_cast<int64_t>(rank);
  if (axis < -axes || axis >= axes) {
    throw Error(Kind::ShapeMismatch,
                fmt::format("axis {} is out of range for a tensor of rank {}", axis, rank));
  }
  return static_cast<int>(axis < 0 ? axis + axes : axis);
}

}  // namespace onnxc::inline ir
