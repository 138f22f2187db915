// Gives contractions the operand types of a dot-product instruction, which takes 32-bit words of
// neighbours along the depth.
#include <algorithm>

#include "ir/builder.h"
#include "ir/primitive.h"
#include "opt/passes/quantise.h"
#include "opt/passes/rewrite.h"
#include "opt/passes/rules.h"

namespace onnxc::opt {
namespace {

constexpr size_t kMaxViews = 8;
constexpr int64_t kLeastDepthForBf16 = 16;

// Views of i32(codes) - zero, where both are bytes of one type.
struct Centred {
  Value codes;
  Value zero;                // An i32. May be absent.
  Value difference;          // Before the views.
  std::vector<Value> views;  // The last comes first.
};

Value under_views(Value value, std::vector<Value>& views) {
  const auto is_view = [](Op op) {
    return op == Op::Reshape || op == Op::Transpose || op == Op::Broadcast;
  };
  for (; is_view(value.op()) && views.size() < kMaxViews; value = value.operand(0))
    views.push_back(value);
  return value;
}

bool is_code(Value zero, DType codes) {
  std::vector<Value> views;
  const Value source = under_views(zero, views);
  if (source.op() == Op::Cast && source.operand(0).dtype() == codes) return true;
  const std::optional<Tensor> tensor = small_constant(zero);
  if (!tensor) return false;
  const std::vector<int64_t> numbers = tensor->to_integers();
  return Tensor::of_integers(codes, tensor->extents(), numbers).to_integers() == numbers;
}

std::optional<Centred> as_centred(Value value) {
  Centred parts;
  Value steps = parts.difference = under_views(value, parts.views);
  if (is_binary(steps, BinaryOp::Subtract)) {
    parts.zero = steps.operand(1);
    steps = steps.operand(0);
  }
  if (steps.op() != Op::Cast || steps.shape() != parts.difference.shape()) return std::nullopt;
  parts.codes = steps.operand(0);
  if (!is_byte(parts.codes.dtype()) || (parts.zero && !is_code(parts.zero, parts.codes.dtype())))
    return std::nullopt;
  return parts;
}

std::optional<double> uniform_zero(const Centred& parts) {
  if (!parts.zero) return 0;
  const std::optional<Tensor> tensor = small_constant(parts.zero);
  return tensor ? uniform_number(constant(parts.zero.graph(), *tensor)) : std::nullopt;
}

Value padded(Value x, Value fill, const Shape& before, const Shape& shape) {
  return x.shape() == shape ? x : make(x, Pad{before}, {x, reshaped(fill, {})}, shape);
}

// The contraction `like` on other operands, whose depth zeros fill up to whole words.
Value contract_words(Value like, Operation operation, Value left, Value right) {
  const auto fill_up = [](Value x, int axis) {
    const Dim per_word = 32 / bit_width(x.dtype());
    Shape shape = x.shape();
    shape[axis] = ceil_divide(shape[axis], per_word) * per_word;
    return padded(x, make_number(x, 0), Shape(x.rank()), shape);
  };
  const int left_axis = like.op() == Op::MatMul ? like.rank() - 1 : 1;
  return make(like, std::move(operation),
              {fill_up(left, left_axis), fill_up(right, summed_axes(like).front())}, like.shape());
}

// Puts the padding of `window` into `x`, as `fill`.
Value pad_window(Value x, Value fill, Window& window, const Shape& result) {
  Shape before(x.rank());
  const Shape shape = absorb_padding(window, x.shape(), result, before);
  return padded(x, fill, before, shape);
}

// sum (a - za) * w  =  sum a * w  -  za * sum w
Value contract_bytes(Value value, const Centred& left, const Centred& right, DType stored) {
  const int unsigned_shift = stored == DType::U8 ? 128 : -128;
  const double shift = left.codes.dtype() == stored ? 0 : unsigned_shift;
  const Value steps = make_cast(left.codes, DType::I32);
  const Value shifted = make_binary(BinaryOp::Add, steps, make_number(steps, shift));
  Value bytes = replay(left.views, shift == 0 ? left.codes : make_cast(shifted, stored));
  const Value weights = replay(right.views, make_cast(right.difference, DType::I8));
  Operation operation = value.primitive().operation;
  if (uniform_zero(left) == -shift) return contract_words(value, operation, bytes, weights);

  Value zero = make_number(value, shift);
  if (left.zero) zero = make_binary(BinaryOp::Add, reshaped(left.zero, zero.shape()), zero);
  if (auto* convolution = std::get_if<Convolution>(&operation))
    bytes = pad_window(bytes, make_cast(zero, stored), convolution->window, value.shape());
  const Axes axes = summed_axes(value);
  Shape kept = weights.shape();
  for (const int axis : axes) kept[axis] = 1;
  const Value totals =
      make(value, Reduce{Combiner::Add, axes}, {make_cast(weights, DType::I32)}, kept);
  return make_binary(BinaryOp::Subtract, contract_words(value, operation, bytes, weights),
                     make_binary(BinaryOp::Multiply, along_result(totals, value), zero));
}

template <IntegerDot kDot>
std::optional<Value> narrow_integers(Value value, const RewriteContext&) {
  if (!is_contraction(value) || value.operand(0).dtype() != DType::I32 || !has_whole_words(value))
    return std::nullopt;
  const std::optional<Centred> left = as_centred(value.operand(0));
  const std::optional<Centred> right = as_centred(value.operand(1));
  if (!left || !right) return std::nullopt;
  const bool symmetric = uniform_zero(*right) == (right->codes.dtype() == DType::I8 ? 0 : 128);
  if (kDot != IntegerDot::Pairs && symmetric && (!left->zero || has_one_element(left->zero)))
    return contract_bytes(value, *left, *right,
                          kDot == IntegerDot::SignedBytes ? DType::I8 : DType::U8);
  // Sixteen bits hold any difference, so zero points and padding need no care.
  const auto halves = [](const Centred& parts) {
    return replay(parts.views, make_cast(parts.difference, DType::I16));
  };
  return contract_words(value, value.primitive().operation, halves(*left), halves(*right));
}

std::optional<Value> narrow_floats(Value value, const RewriteContext&) {
  if (!is_contraction(value) || value.operand(0).dtype() != DType::F32 || !has_whole_words(value) ||
      value.operand(1).dim(summed_axes(value).front()).range().max < kLeastDepthForBf16)
    return std::nullopt;
  return contract_words(value, value.primitive().operation,
                        make_cast(value.operand(0), DType::BF16),
                        make_cast(value.operand(1), DType::BF16));
}

}  // namespace

std::unique_ptr<Graph> narrow_integer_contractions(const Graph& graph, IntegerDot dot) {
  switch (dot) {
    case IntegerDot::Pairs:
      return rewrite(graph, {narrow_integers<IntegerDot::Pairs>});
    case IntegerDot::MixedBytes:
      return rewrite(graph, {narrow_integers<IntegerDot::MixedBytes>});
    case IntegerDot::SignedBytes:
      return rewrite(graph, {narrow_integers<IntegerDot::SignedBytes>});
  }
  ONNXC_UNREACHABLE();
}

std::unique_ptr<Graph> narrow_float_contractions(const Graph& graph) {
  return rewrite(graph, {narrow_floats});
}

}  // namespace onnxc::opt
