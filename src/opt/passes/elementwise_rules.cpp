// Algebra on element-wise primitives. NaN and the infinities come out as they would have.
#include <cmath>
#include <limits>

#include "ir/builder.h"
#include "opt/passes/rules.h"
#include "opt/passes/simplify.h"

namespace onnxc::opt::rules {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool is_commutative(Value value) {
  if (const auto* compare = value.as<Compare>())
    return compare->op == CompareOp::Equal || compare->op == CompareOp::NotEqual;
  return value.op() == Op::Binary && commutes(value.as<Binary>()->op);
}

bool is_normal_in(DType dtype, double number) {
  if (dtype == DType::F64) return std::isnormal(number);
  const double size = std::abs(number);
  return size >= std::numeric_limits<float>::min() && size <= std::numeric_limits<float>::max();
}

bool is_power_of_two(double number) {
  int exponent = 0;
  return std::abs(std::frexp(number, &exponent)) == 0.5;
}

// Unlike a square root, a power takes -0 to 0 and -infinity to infinity.
Value power_of_one_half(Value x) {
  const Value size = make_unary(UnaryOp::Abs, make_unary(UnaryOp::Sqrt, x));
  const Value is_lowest = make_compare(CompareOp::Equal, x, make_number(x, -kInfinity));
  return add_inferred(Select{}, {is_lowest, make_number(x, kInfinity), size});
}

// The bits of an integer that a float holds exactly.
int integer_digits(DType dtype) {
  if (dtype == DType::F64) return std::numeric_limits<double>::digits;
  if (dtype == DType::F32) return std::numeric_limits<float>::digits;
  if (dtype == DType::F16) return 11;
  return dtype == DType::BF16 ? 8 : 0;
}

bool holds_every(DType wide, DType narrow) {
  if (narrow == DType::Bool) return is_integer(wide) || integer_digits(wide) > 0;
  if (is_float(narrow)) return is_wide_float(wide) && bit_width(wide) > bit_width(narrow);
  if (!is_integer(narrow)) return false;
  if (!is_integer(wide)) return integer_digits(wide) >= bit_width(narrow);
  return bit_width(wide) > bit_width(narrow) &&
         (is_signed_integer(wide) || !is_signed_integer(narrow));
}

}  // namespace

//   add x (broadcast b)   ->   add x b            exp (broadcast b)   ->   broadcast (exp b)
std::optional<Value> broadcast_implicitly(Value value, const RewriteContext&) {
  if (!is_elementwise(value.op())) return std::nullopt;
  std::vector<Value> operands = value.operands();
  for (Value& operand : operands)
    if (stretches_only_plain_ones(operand)) operand = operand.operand(0);
  if (operands == value.operands()) return std::nullopt;
  return stretched(remake(value, operands), value.shape());
}

std::optional<Value> move_constant_right(Value value, const RewriteContext&) {
  if (!is_commutative(value) || !value.operand(0).is_constant() || value.operand(1).is_constant())
    return std::nullopt;
  return remake(value, {value.operand(1), value.operand(0)});
}

//   x + 0, x - 0, x * 1, x / 1, x ^ 1   ->   x
std::optional<Value> drop_neutral_operand(Value value, const RewriteContext&) {
  Value x;
  const auto with = [&](BinaryOp op, double neutral) {
    return m::binary(op, m::capture(x), m::number(neutral));
  };
  using enum BinaryOp;
  if (!matches(value, m::either(with(Add, 0), with(Subtract, 0), with(Multiply, 1), with(Divide, 1),
                                with(Power, 1))))
    return std::nullopt;
  return stretched(x, value.shape());
}

// For the exponents 2, 3, -1 and 1/2.
std::optional<Value> expand_power(Value value, const RewriteContext&) {
  if (!is_binary(value, BinaryOp::Power)) return std::nullopt;
  const Value x = value.operand(0);
  const std::optional<double> exponent = uniform_number(value.operand(1));
  const bool has_infinities = is_float(x.dtype()) && bit_width(x.dtype()) >= 16;
  Value result;
  if (exponent == 2 || exponent == 3) {
    result = make_binary(BinaryOp::Multiply, x, x);
    if (exponent == 3) result = make_binary(BinaryOp::Multiply, result, x);
  } else if (exponent == -1 && has_infinities) {
    result = make_binary(BinaryOp::Divide, make_number(x, 1), x);
  } else if (exponent == 0.5 && has_infinities) {
    result = power_of_one_half(x);
  } else {
    return std::nullopt;
  }
  return stretched(result, value.shape());
}

//   x / c   ->   x * (1 / c)
std::optional<Value> multiply_by_reciprocal(Value value, const RewriteContext& context) {
  if (!is_binary(value, BinaryOp::Divide) || !is_wide_float(value.dtype())) return std::nullopt;
  const std::optional<Tensor> divisor = small_constant(value.operand(1));
  if (!divisor) return std::nullopt;
  std::vector<double> numbers = divisor->to_floats();
  for (double& number : numbers) {
    // 41 * (1 / 41) is just under 1, and so has another floor.
    if (context.last_bit_matters && !is_power_of_two(number)) return std::nullopt;
    number = 1 / number;
    if (!is_normal_in(value.dtype(), number)) return std::nullopt;
  }
  const Value reciprocal =
      constant(value.graph(), Tensor::of_floats(value.dtype(), divisor->extents(), numbers));
  return make(value, Binary{BinaryOp::Multiply}, {value.operand(0), reciprocal});
}

//   (x * a) * b   ->   x * (a * b)            (x + a) + b   ->   x + (a + b)
//
// Only where both push the same way. Otherwise the first may overflow, underflow or round where the
// merged one does not, and models rely on that: (x + 2^23) - 2^23 rounds to an integer.
std::optional<Value> merge_scalars(Value value, const RewriteContext& context) {
  const bool adds = is_binary(value, BinaryOp::Add);
  const BinaryOp op = adds ? BinaryOp::Add : BinaryOp::Multiply;
  Value x;
  Value inner;
  double a = 0;
  double b = 0;
  const auto first = m::capture(inner, m::binary(op, m::capture(x), m::any_number(a)));
  if (!is_wide_float(value.dtype()) || context.last_bit_matters ||
      !matches(value, m::binary(op, first, m::any_number(b))) ||
      !context.is_only_user(value, inner))
    return std::nullopt;
  const bool same_way = adds ? a * b > 0 : (std::abs(a) - 1) * (std::abs(b) - 1) >= 0;
  const double merged = adds ? a + b : a * b;
  if (!same_way || !is_normal_in(value.dtype(), merged)) return std::nullopt;
  return stretched(remake(inner, {x, make_number(x, merged)}), value.shape());
}

//   x - (sum x) / n   ->   x - f32 ((sum (f64 x)) / n)
//
// A norm that is spelled with a sum or a pool needs as accurate a mean as any: see
// frontend/operators/shared/normalization.h.
std::optional<Value> centre_accurately(Value value, const RewriteContext&) {
  Value x;
  Value sum;
  Value n;
  const auto total = m::capture(sum, m::reduce(Combiner::Add, m::same(x)));
  const auto scalar = m::capture(n, has_one_element);
  const auto mean = m::either(m::divide(total, scalar), m::multiply(total, scalar));
  if (!matches(value, m::of_type(DType::F32, m::subtract(m::capture(x), mean))))
    return std::nullopt;
  // A reciprocal has been rounded, so only the count that it stands for will do.
  const bool divides = is_binary(value.operand(1), BinaryOp::Divide);
  const double factor = uniform_number(n).value_or(0);
  const double count = factor > 0 ? std::round(1 / factor) : 0;
  if (!divides && (count == 0 || factor != static_cast<float>(1 / count))) return std::nullopt;

  const Value wide = make_cast(x, DType::F64);
  const Value wide_sum = make(wide, sum.primitive().operation, {wide});
  const Value divisor = divides ? make_cast(n, DType::F64) : make_number(wide_sum, count);
  return remake(value,
                {x, make_cast(make_binary(BinaryOp::Divide, wide_sum, divisor), DType::F32)});
}

// A cast to the same type, and one that only widens on the way to another, do nothing.
std::optional<Value> shorten_casts(Value value, const RewriteContext&) {
  if (value.op() != Op::Cast && value.op() != Op::Bitcast) return std::nullopt;
  const DType to = value.dtype();
  // Casts to the narrowest floats saturate infinities, and a string shows its source's type.
  if (to == DType::String || (is_float(to) && bit_width(to) < 16)) return std::nullopt;
  const Value middle = value.operand(0);
  if (middle.dtype() == to) return stretched(middle, value.shape());
  if (value.op() != Op::Cast || middle.op() != Op::Cast) return std::nullopt;
  const Value x = middle.operand(0);
  // A float that is out of an integer's range does not wrap as the integer would have.
  const bool detours = is_integer(x.dtype()) && is_float(middle.dtype()) && is_integer(to);
  if (!holds_every(middle.dtype(), x.dtype()) || (detours && x.dtype() != to)) return std::nullopt;
  return remake(value, {x});
}

// Where the condition is uniform, or makes no difference.
std::optional<Value> decide_select(Value value, const RewriteContext&) {
  if (value.op() != Op::Select) return std::nullopt;
  const std::optional<double> condition = uniform_number(value.operand(0));
  if (!condition && value.operand(1) != value.operand(2)) return std::nullopt;
  return stretched(value.operand(condition == 0 ? 2 : 1), value.shape());
}

}  // namespace onnxc::opt::rules
