#include "ir/primitive.h"

namespace onnxc::inline ir {
namespace {

// One past the last position that the window reads.
Dim end_of_reads(const Window& window, const Shape& result, size_t axis) {
  return (result[axis + 2] - 1) * window.strides[axis] +
         (window.sizes[axis] - 1) * window.dilations[axis] + 1 - window.before[axis];
}

}  // namespace

Operation::Operation() = default;
Operation::Operation(const Operation& other) = default;
Operation::Operation(Operation&& other) noexcept = default;
Operation& Operation::operator=(const Operation& other) = default;
Operation& Operation::operator=(Operation&& other) noexcept = default;
Operation::~Operation() = default;

std::string to_string(const Message& message) {
  std::string text = message.texts[0];
  for (size_t i = 0; i < message.values.size(); ++i)
    text += to_string(message.values[i]) + message.texts[i + 1];
  return text;
}

std::string_view keyword_of(const Operation& operation) {
  if (const auto* unary = std::get_if<Unary>(&operation)) return keyword_of(unary->op);
  if (const auto* binary = std::get_if<Binary>(&operation)) return keyword_of(binary->op);
  if (const auto* compare = std::get_if<Compare>(&operation)) return keyword_of(compare->op);
  return keyword_of(op_of(operation));
}

ComputeType compute_type(const Operation& operation) {
  if (const auto* matmul = std::get_if<MatMul>(&operation)) return matmul->compute;
  const auto* convolution = std::get_if<Convolution>(&operation);
  return convolution != nullptr ? convolution->compute : ComputeType::Full;
}

BinaryOp binary_op(Combiner combiner) {
  switch (combiner) {
    case Combiner::Add:
      return BinaryOp::Add;
    case Combiner::Multiply:
      return BinaryOp::Multiply;
    case Combiner::Min:
      return BinaryOp::Min;
    case Combiner::Max:
      return BinaryOp::Max;
    case Combiner::Replace:
      break;
  }
  ONNXC_UNREACHABLE();
}

bool stays_inside(const Window& window, const Shape& operand, const Shape& result, size_t axis) {
  return (at_most(window.before[axis], 0) &&
          at_most(end_of_reads(window, result, axis), operand[axis + 2]))
      .proved();
}

Shape absorb_padding(Window& window, const Shape& operand, const Shape& result, Shape& before) {
  Shape shape = operand;
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    before[axis + 2] = max(window.before[axis], 0);
    window.before[axis] = window.before[axis] - before[axis + 2];
    shape[axis + 2] = max(before[axis + 2] + shape[axis + 2], end_of_reads(window, result, axis));
  }
  return shape;
}

}  // namespace onnxc::inline ir
