#include "opt/passes/dot_products.h"

#include <algorithm>

#include "opt/passes/quantise_rules.h"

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
  const auto fill_up_left = [&](Value x) {
    if (like.op() == Op::MatMul) return fill_up(x, like.rank() - 1);
    const int64_t groups = like.as<Convolution>()->groups;
    if (groups == 1 || operands[1].dim(1) % (32 / bit_width(x.dtype())) == 0) return fill_up(x, 1);
    Shape shape = x.shape();
    shape[1] = operands[1].dim(1);
    shape.insert(shape.begin() + 1, groups);
    const Value grouped = fill_up(reshaped(x, shape), 2);
    shape = x.shape();
    shape[1] = grouped.dim(2) * groups;
    return reshaped(grouped, shape);
  };
  return make(like, std::move(operation),
              {fill_up_left(operands[0]), fill_up(operands[1], summed_axes(like).front())});
}

// The zero point in the rank of the operand, if it stays the same along these axes of the operand.
std::optional<Value> zero_point_across(const ByteOperand& x, const Axes& axes) {
  const std::optional<double> uniform = uniform_zero_point(x);
  std::optional<Value> zero_point = uniform ? make_number(x.adjusted, *uniform) : x.zero_point;
  for (auto view = x.views.rbegin(); zero_point && view != x.views.rend(); ++view)
    zero_point = follow(*zero_point, *view);
  const auto varies = [&](int axis) { return zero_point->dim(axis) != 1; };
  return zero_point && std::ranges::none_of(axes, varies) ? zero_point : std::nullopt;
}

// An operand as the instruction takes it. It stands for bytes - zero_point.
struct StoredBytes {
  Value bytes;
  Value zero_point;  // An i32. Absent if it is 0.
};

std::optional<StoredBytes> stored_as(const ByteOperand& x, DType stored, const Axes& shared_along) {
  const std::optional<Value> zero_point = zero_point_across(x, shared_along);
  if (!zero_point) return std::nullopt;
  const int unsigned_shift = stored == DType::U8 ? 128 : -128;
  const double shift = x.bytes.dtype() == stored ? 0 : unsigned_shift;
  const auto shifted = [&](Value steps) {
    return shift == 0 ? steps : make_binary(BinaryOp::Add, steps, make_number(steps, shift));
  };
  const Value bytes =
      shift == 0 ? x.bytes : make_cast(shifted(make_cast(x.bytes, DType::I32)), stored);
  return StoredBytes{replay(x.views, bytes),
                     uniform_zero_point(x) == -shift ? Value() : shifted(*zero_point)};
}

// The sums of the right operand, like the result. Transposes come last, where they move little.
Value column_totals(Value contraction, Value weights) {
  Axes axes = summed_axes(contraction);
  std::vector<Value> views;
  for (; weights.op() == Op::Transpose || adds_leading_axes(weights);
       weights = weights.operand(0)) {
    const auto* transpose = weights.as<Transpose>();
    const int added = weights.rank() - weights.operand(0).rank();
    if (std::ranges::min(axes) < added) break;
    for (int& axis : axes) axis = transpose != nullptr ? transpose->order[axis] : axis - added;
    views.push_back(weights);
  }
  std::ranges::sort(axes);
  Value totals = make(contraction, Reduce{Combiner::Add, axes}, {make_cast(weights, DType::I32)});
  for (auto view = views.rbegin(); view != views.rend(); ++view)
    totals = follow(totals, *view).value();
  return along_result(totals, contraction);
}

// The sums of what each result reads of the left operand, less its zero point.
Value row_totals(Value contraction, const Operation& operation, const StoredBytes& left) {
  const auto* convolution = std::get_if<Convolution>(&operation);
  Value steps = make_cast(left.bytes, DType::I32);
  if (left.zero_point) steps = make_binary(BinaryOp::Subtract, steps, left.zero_point);
  const int depth = convolution != nullptr ? 1 : steps.rank() - 1;
  const Value totals = make(contraction, Reduce{Combiner::Add, {depth}}, {steps});
  if (convolution == nullptr) return totals;
  Shape shape = contraction.shape();
  shape[1] = 1;
  return make(contraction, WindowReduce{Combiner::Add, convolution->window}, {totals}, shape);
}

// Whether a pass over the left operand costs less than 8-bit products save.
bool pays_for_row_totals(Value contraction) {
  constexpr int64_t kLeastColumns = 64;
  const auto* convolution = contraction.as<Convolution>();
  if (convolution == nullptr) return contraction.dim(-1).range().max >= kLeastColumns;
  return convolution->groups == 1 && contraction.dim(1).range().max >= kLeastColumns;
}

// sum (a - za) * (w - zw)  =  sum a * w  -  za * sum w  -  zw * sum (a - za)
//
// The terms may wrap, and their total is still right.
std::optional<Value> contract_bytes(Value value, const ByteOperand& a, const ByteOperand& w,
                                    DType stored) {
  // A convolution's padding takes one value.
  const Axes shared_along = value.op() == Op::MatMul ? Axes{value.rank() - 1} : axes_from(0, value);
  std::optional<StoredBytes> left = stored_as(a, stored, shared_along);
  const std::optional<StoredBytes> right = stored_as(w, DType::I8, summed_axes(value));
  if (!left || !right || (right->zero_point && !pays_for_row_totals(value))) return std::nullopt;

  Operation operation = with_compute_type(value, ComputeType::Int8);
  // The padding stands for a real zero, so it has to be in memory.
  if (auto* convolution = std::get_if<Convolution>(&operation); convolution && left->zero_point) {
    Shape before(value.rank());
    const Shape shape =
        absorb_padding(convolution->window, left->bytes.shape(), value.shape(), before);
    left->bytes = padded(left->bytes, make_cast(left->zero_point, stored), before, shape);
  }
  std::vector<Value> excesses;
  const auto exceed = [&](Value totals, Value zero_point) {
    excesses.push_back(make_binary(BinaryOp::Multiply, totals, zero_point));
  };
  if (left->zero_point) exceed(column_totals(value, right->bytes), left->zero_point);
  if (right->zero_point)
    exceed(row_totals(value, operation, *left), along_result(right->zero_point, value));
  Value sums = contract_words(value, operation, {left->bytes, right->bytes});
  for (const Value excess : excesses) sums = make_binary(BinaryOp::Subtract, sums, excess);
  return sums;
}

// Narrow groups keep their bytes on any target, and the kernel pads them with the zero point.
// Filters that have zero points take 16 bits.
std::optional<Value> convolve_narrow_groups(Value value, const ByteOperand& a, const ByteOperand& w,
                                            IntegerDot dot) {
  if (!has_narrow_integer_groups(value.graph(), value.primitive())) return std::nullopt;
  const std::optional<StoredBytes> right = stored_as(w, DType::I8, summed_axes(value));
  const bool is_symmetric = right && !right->zero_point;
  DType stored = a.bytes.dtype();
  if (is_symmetric && dot != IntegerDot::Pairs)
    stored = dot == IntegerDot::SignedBytes ? DType::I8 : DType::U8;
  const std::optional<StoredBytes> left = stored_as(a, stored, axes_from(0, value));
  if (!left) return std::nullopt;
  const Value filters =
      is_symmetric ? right->bytes : replay(w.views, make_cast(w.adjusted, DType::I16));
  const Operation operation = with_compute_type(value, ComputeType::Int8);
  if (!left->zero_point) return make(value, operation, {left->bytes, filters});
  const Value fill = reshaped(make_cast(left->zero_point, stored), {});
  const Value excess =
      make_binary(BinaryOp::Multiply, column_totals(value, filters), left->zero_point);
  return make_binary(BinaryOp::Subtract, make(value, operation, {left->bytes, filters, fill}),
                     excess);
}

std::optional<Value> convert_integers(Value value, IntegerDot dot, bool has_short_sums) {
  if (!is_contraction(value) || value.operand(0).dtype() != DType::I32) return std::nullopt;
  const std::optional<ByteOperand> left = as_byte_operand(value.operand(0));
  const std::optional<ByteOperand> right = as_byte_operand(value.operand(1));
  if (!left || !right) return std::nullopt;
  if (const std::optional<Value> sums = convolve_narrow_groups(value, *left, *right, dot))
    return sums;
  if (dot != IntegerDot::Pairs || (has_short_sums && right->bytes.is_constant())) {
    const DType stored = dot == IntegerDot::SignedBytes ? DType::I8 : DType::U8;
    if (const std::optional<Value> sums = contract_bytes(value, *left, *right, stored)) return sums;
  }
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

std::unique_ptr<Graph> convert_integer_operands(const Graph& graph, IntegerDot dot,
                                                bool has_short_sums) {
  return rewrite(graph, {[=](Value value, const RewriteContext&) {
                   return convert_integers(value, dot, has_short_sums);
                 }});
}

std::unique_ptr<Graph> convert_bf16_operands(const Graph& graph, bool has_dot) {
  return rewrite(graph, {[has_dot](Value value, const RewriteContext& context) {
                           return context.is_in_attention ? std::nullopt
                                                          : convert_floats(value, has_dot);
                         },
                         rules::multiply_by_inverse_deviation});
}

bool fills_whole_words(Value contraction) {
  const auto* convolution = contraction.as<Convolution>();
  return convolution == nullptr || convolution->groups == 1 ||
         contraction.operand(1).dim(1) % 4 == 0;
}

bool has_narrow_integer_groups(const Graph& graph, const Primitive& primitive) {
  constexpr int64_t kWideGroup = 16;
  // The kernel copies every column between the first tap and the last.
  constexpr int64_t kLongestStride = 16;
  constexpr int64_t kWidestWindow = 2048;
  const auto* convolution = std::get_if<Convolution>(&primitive.operation);
  if (convolution == nullptr || convolution->groups == 1 || primitive.type.dtype != DType::I32)
    return false;
  const Window& window = convolution->window;
  const Type& filters = graph.at(primitive.operands[1]).type;
  if (window.sizes.empty() || !filters.is_static() || product(filters.shape) == 0) return false;
  const int64_t members = filters.shape[1].constant();
  const int64_t outputs = filters.shape[0].constant() / convolution->groups;
  return (members < 4 || std::max(members, outputs) < kWideGroup) &&
         window.strides.back() <= kLongestStride &&
         window.dilations.back() <= kWidestWindow / filters.shape.back().constant();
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
