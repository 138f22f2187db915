// ONNX Runtime's operators that dequantize their operands, compute in f32, and quantize the result.
#include "frontend/operators/families.h"
#include "frontend/operators/shared/activations.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/normalization.h"
#include "frontend/operators/shared/quantized.h"

namespace onnxc::frontend {
namespace {

// For the operators with one operand.
Value like_operand(const Node& node, Value y) {
  return quantized_result(node, y, 3, node.operand(0).dtype());
}

template <BinaryOp kOp>
Value qlinear_binary(Node& node) {
  const Value a = real_input(node, 0);
  const Value b = real_input(node, 3);
  node.expect_same_dtype(node.operand(0), node.operand(3));
  return quantized_result(node, binary(kOp, a, b), 6, node.operand(0).dtype());
}

Value qlinear_sigmoid(Node& node) { return like_operand(node, sigmoid(real_input(node, 0))); }

Value qlinear_leaky_relu(Node& node) {
  return like_operand(node, leaky_relu(real_input(node, 0), node.number("alpha", 0.01F)));
}

// Attribute "opset" says which Softmax it stands for.
Value qlinear_softmax(Node& node) {
  const Value x = real_input(node, 0);
  const int axis = node.axis("axis", -1, x.rank());
  const Axes axes = node.integer("opset") < 13 ? axis_range(axis, x.rank()) : Axes{axis};
  return like_operand(node, softmax_over(x, axes));
}

Value qlinear_reduce_mean(Node& node) {
  const Value x = real_input(node, 0);
  const Axes axes = listed_axes(node, x.rank());
  const Value y = like_operand(node, mean_over(x, axes));
  return node.flag("keepdims", true) ? y : squeeze(y, axes);
}

Value qlinear_where(Node& node) {
  const Value condition = node.input(0, kBools);
  const Value if_true = real_input(node, 1);
  const Value if_false = real_input(node, 4);
  node.expect_same_dtype(node.operand(1), node.operand(4));
  return quantized_result(node, select(condition, if_true, if_false), 7, node.operand(1).dtype());
}

Value qlinear_concat(Node& node) {
  if (node.input_count() % 3 != 2)
    throw Error(Kind::InvalidGraph, "each part must come with a scale and a zero point");
  Values parts;
  for (int index = 2; index < node.input_count(); index += 3) {
    const Value part = real_input(node, index);
    parts.push_back(quantized_result(node, part, 0, node.operand(index).dtype()));
  }
  return concat(parts, node.axis("axis", {}, parts.front().rank()));
}

constexpr Operator kOperators[] = {
    {"QLinearAdd", 1, 7, 8, qlinear_binary<BinaryOp::Add>, kContribDomain},
    {"QLinearConcat", 1, 5, kVariadic, qlinear_concat, kContribDomain},
    {"QLinearLeakyRelu", 1, 4, 5, qlinear_leaky_relu, kContribDomain},
    {"QLinearMul", 1, 7, 8, qlinear_binary<BinaryOp::Multiply>, kContribDomain},
    {"QLinearReduceMean", 1, 4, 5, qlinear_reduce_mean, kContribDomain},
    {"QLinearSigmoid", 1, 4, 5, qlinear_sigmoid, kContribDomain},
    {"QLinearSoftmax", 1, 5, 5, qlinear_softmax, kContribDomain},
    {"QLinearWhere", 1, 9, 9, qlinear_where, kContribDomain},
};

}  // namespace

std::span<const Operator> qlinear_operators() { return kOperators; }

}  // namespace onnxc::frontend
