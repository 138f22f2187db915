#include "opt/passes/dot_products.h"

#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

// Views of bytes less a zero point of their own type.
struct ByteOperand {
  Value adjusted;            // Before the views.
  std::vector<Value> views;  // The last comes first.
  Value bytes;
  Value zero_point;  // An i32.
};

std::optional<ByteOperand> as_byte_operand(Value value) {
  ByteOperand x;
  x.adjusted = under_views(value, &x.views);
  const bool has_zero_point = x.adjusted.op() == Op::Dequantize && x.adjusted.operand_count() == 2;
  if (!has_zero_point && x.adjusted.op() != Op::Cast) return std::nullopt;
  x.bytes = x.adjusted.operand(0);
  x.zero_point = has_zero_point ? x.adjusted.operand(1) : make_number(x.adjusted, 0);
  const DType dtype = x.bytes.dtype();
  if (!is_byte(dtype) || x.bytes.shape() != x.adjusted.shape()) return std::nullopt;
  const bool is_a_byte = matches(under_views(x.zero_point), m::cast(m::of_type(dtype)));
  return is_a_byte || is_constant_within(x.zero_point, dtype) ? std::optional(x) : std::nullopt;
}

std::optional<double> uniform_zero_point(const ByteOperand& x) {
  const std::optional<Tensor> tensor = small_constant(x.zero_point);
  return tensor ? uniform_number(constant(x.bytes.graph(), *tensor)) : std::nullopt;
}

Value padded(Value x, Value fill, const Shape& before, const Shape& shape) {
  return x.shape() == shape ? x : make(x, Pad{before}, {x, reshaped(fill, {})}, shape);
}

// The contraction `like` on other operands, whose depth zeros fill up to whole words.
Value contract_words(Value like, Operation operation, const std::vector<Value>& operands) {
  const auto fill_up = [](Value x, int axis) {
    const Dim per_word = 32 / bit_width(x.dtype());
    Shape shape = x.shape();
    shape[axis] = ceil_divide(shape[axis], per_word) * per_word;
    return padded(x, make_number(x, 0), Shape(x.rank()), shape);
  };
  const int left_axis = like.op() == Op::MatMul ? like.rank() - 1 : 1;
  return make(like, std::move(operation),
              {fill_up(operands[0], left_axis), fill_up(operands[1], summed_axes(like).front())});
}

// sum (a - za) * w  =  sum a * w  -  za * sum w
Value contract_bytes(Value value, const ByteOperand& left, const ByteOperand& right, DType stored) {
  const int unsigned_shift = stored == DType::U8 ? 128 : -128;
  const double shift = left.bytes.dtype() == stored ? 0 : unsigned_shift;
  const Value steps = make_cast(left.bytes, DType::I32);
  const Value shifted = make_binary(BinaryOp::Add, steps, make_number(steps, shift));
  Value bytes = replay(left.views, shift == 0 ? left.bytes : make_cast(shifted, stored));
  const Value weights = replay(right.views, make_cast(right.adjusted, DType::I8));
  Operation operation = with_compute_type(value, ComputeType::Int8);
  if (uniform_zero_point(left) == -shift) return contract_words(value, operation, {bytes, weights});

  const Value zero_point = make_binary(
      BinaryOp::Add, reshaped(left.zero_point, Shape(value.rank(), 1)), make_number(value, shift));
  // The padding stands for a real zero, so it has to be in memory.
  if (auto* convolution = std::get_if<Convolution>(&operation)) {
    Shape before(value.rank());
    const Shape shape = absorb_padding(convolution->window, bytes.shape(), value.shape(), before);
    bytes = padded(bytes, make_cast(zero_point, stored), before, shape);
  }
  const Value totals =
      make(value, Reduce{Combiner::Add, summed_axes(value)}, {make_cast(weights, DType::I32)});
  const Value sums = contract_words(value, operation, {bytes, weights});
  return make_binary(BinaryOp::Subtract, sums,
                     make_binary(BinaryOp::Multiply, along_result(totals, value), zero_point));
}

std::optional<Value> convert_integers(Value value, IntegerDot dot) {
  if (!is_contraction(value) || value.operand(0).dtype() != DType::I32 || !fills_whole_words(value))
    return std::nullopt;
  const std::optional<ByteOperand> left = as_byte_operand(value.operand(0));
  const std::optional<ByteOperand> right = as_byte_operand(value.operand(1));
  if (!left || !right) return std::nullopt;
  const bool symmetric =
      uniform_zero_point(*right) == (right->bytes.dtype() == DType::I8 ? 0 : 128);
  if (dot != IntegerDot::Pairs && symmetric && has_one_element(left->zero_point))
    return contract_bytes(value, *left, *right,
                          dot == IntegerDot::SignedBytes ? DType::I8 : DType::U8);
  // Sixteen bits hold any difference, so zero points and padding need no care.
  const auto halves = [](const ByteOperand& x) {
    return replay(x.views, make_cast(x.adjusted, DType::I16));
  };
  return contract_words(value, with_compute_type(value, ComputeType::Int8),
                        {halves(*left), halves(*right)});
}

std::optional<Value> convert_floats(Value value, bool has_dot) {
  const Operation& operation = value.primitive().operation;
  if (compute_type(operation) != ComputeType::Bf16 || value.operand(0).dtype() != DType::F32)
    return std::nullopt;
  const Value left = make_cast(value.operand(0), DType::BF16);
  const Value right = make_cast(value.operand(1), DType::BF16);
  if (has_dot) return contract_words(value, operation, {left, right});
  return make(value, with_compute_type(value, ComputeType::Full),
              {make_cast(left, DType::F32), make_cast(right, DType::F32)});
}

}  // namespace

std::unique_ptr<Graph> convert_integer_operands(const Graph& graph, IntegerDot dot) {
  return rewrite(
      graph, {[dot](Value value, const RewriteContext&) { return convert_integers(value, dot); }});
}

std::unique_ptr<Graph> convert_bf16_operands(const Graph& graph, bool has_dot) {
  return rewrite(graph, {[has_dot](Value value, const RewriteContext&) {
                   return convert_floats(value, has_dot);
                 }});
}

bool fills_whole_words(Value contraction) {
  const auto* convolution = contraction.as<Convolution>();
  return convolution == nullptr || convolution->groups == 1 ||
         contraction.operand(1).dim(1) % 4 == 0;
}

bool gains_from_rounding(Value contraction) {
  constexpr int64_t kLeastDepth = 16;
  const Dim depth = contraction.operand(1).dim(summed_axes(contraction).front());
  return fills_whole_words(contraction) && depth.range().max >= kLeastDepth;
}

bool is_constant_within(Value zero_point, DType integer) {
  const std::optional<Tensor> tensor = small_constant(zero_point);
  if (!tensor) return false;
  const std::vector<double> numbers = tensor->to_floats();
  return Tensor::of_floats(integer, tensor->extents(), numbers).to_floats() == numbers;
}

}  // namespace onnxc::opt
