#include <cmath>
#include <functional>

#include "ir/evaluator/compute.h"
#include "ir/evaluator/wide.h"

namespace onnxc::inline ir::eval {
namespace {

template <class T, class Function>
void map_row(std::span<T> row, Function function) {
  for (T& x : row) x = static_cast<T>(function(x));
}

// a[i] = function(a[i], b[i])
template <class T, class Function>
void map_rows(std::span<T> a, std::span<T> b, Function function) {
  for (size_t i = 0; i < a.size(); ++i) a[i] = static_cast<T>(function(a[i], b[i]));
}

double sign(double x) { return x == 0 ? 0 : std::isnan(x) ? x : std::copysign(1.0, x); }

void apply_unary(UnaryOp op, DType, std::span<double> row) {
  // clang-format off
  switch (op) {
    case UnaryOp::Negate:  return map_row(row, [](double x) { return -x; });
    case UnaryOp::Abs:     return map_row(row, [](double x) { return std::abs(x); });
    case UnaryOp::Sign:    return map_row(row, sign);
    case UnaryOp::Floor:   return map_row(row, [](double x) { return std::floor(x); });
    case UnaryOp::Ceil:    return map_row(row, [](double x) { return std::ceil(x); });
    case UnaryOp::Round:   return map_row(row, [](double x) { return std::nearbyint(x); });
    case UnaryOp::Sqrt:    return map_row(row, [](double x) { return std::sqrt(x); });
    case UnaryOp::Exp:     return map_row(row, [](double x) { return std::exp(x); });
    case UnaryOp::Expm1:   return map_row(row, [](double x) { return std::expm1(x); });
    case UnaryOp::Log:     return map_row(row, [](double x) { return std::log(x); });
    case UnaryOp::Log1p:   return map_row(row, [](double x) { return std::log1p(x); });
    case UnaryOp::Sigmoid: return map_row(row, [](double x) { return 1 / (1 + std::exp(-x)); });
    case UnaryOp::Tanh:    return map_row(row, [](double x) { return std::tanh(x); });
    case UnaryOp::Erf:     return map_row(row, [](double x) { return std::erf(x); });
    case UnaryOp::Sin:     return map_row(row, [](double x) { return std::sin(x); });
    case UnaryOp::Cos:     return map_row(row, [](double x) { return std::cos(x); });
    case UnaryOp::Tan:     return map_row(row, [](double x) { return std::tan(x); });
    case UnaryOp::Asin:    return map_row(row, [](double x) { return std::asin(x); });
    case UnaryOp::Acos:    return map_row(row, [](double x) { return std::acos(x); });
    case UnaryOp::Atan:    return map_row(row, [](double x) { return std::atan(x); });
    case UnaryOp::Sinh:    return map_row(row, [](double x) { return std::sinh(x); });
    case UnaryOp::Cosh:    return map_row(row, [](double x) { return std::cosh(x); });
    case UnaryOp::Asinh:   return map_row(row, [](double x) { return std::asinh(x); });
    case UnaryOp::Acosh:   return map_row(row, [](double x) { return std::acosh(x); });
    case UnaryOp::Atanh:   return map_row(row, [](double x) { return std::atanh(x); });
    case UnaryOp::Not:     break;
  }
  // clang-format on
  ONNXC_UNREACHABLE();
}

template <class T>
bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

template <class T>
T negated(T x) {
  return static_cast<T>(0 - static_cast<uint64_t>(x));
}

template <class T>
void apply_unary(UnaryOp op, DType dtype, std::span<T> row) {
  if (op == UnaryOp::Negate) return map_row(row, negated<T>);
  if (op == UnaryOp::Abs) return map_row(row, [](T x) { return is_negative(x) ? negated(x) : x; });
  if (op == UnaryOp::Sign) return map_row(row, [](T x) { return is_negative(x) ? -1 : x != 0; });
  if (op == UnaryOp::Not && dtype == DType::Bool) return map_row(row, std::logical_not());
  if (op == UnaryOp::Not) return map_row(row, std::bit_not());
  ONNXC_CHECK(op == UnaryOp::Floor || op == UnaryOp::Ceil || op == UnaryOp::Round);
}

template <class T>
bool is_minus_one(T x) {
  return is_negative(x) && negated(x) == 1;
}

double quotient(double a, double b) { return a / b; }
double truncated_remainder(double a, double b) { return std::fmod(a, b); }
double power(double base, double exponent) { return std::pow(base, exponent); }

// The processor traps on the lowest integer divided by -1, as it does on zero.
template <class T>
T quotient(T a, T b) {
  if (b == 0) return 0;
  return is_minus_one(b) ? negated(a) : a / b;
}

template <class T>
T truncated_remainder(T a, T b) {
  return b == 0 || is_minus_one(b) ? 0 : a % b;
}

template <class T>
T power(T base, T exponent) {
  if (is_negative(exponent) && base != 1 && !is_minus_one(base)) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result *= square;
    square *= square;
  }
  return static_cast<T>(result);
}

// A narrow integer is widened with its sign and wraps when stored, so only 64 bits need care.
template <class T>
T shifted_left(T x, T count) {
  return static_cast<uint64_t>(count) >= 64 ? 0 : static_cast<T>(static_cast<uint64_t>(x) << count);
}

template <class T>
T shifted_right(T x, T count) {
  if (static_cast<uint64_t>(count) < 64) return x >> count;
  return is_negative(x) ? ~T{0} : 0;
}

template <class T>
void apply_bitwise(BinaryOp op, std::span<T> a, std::span<T> b) {
  if constexpr (std::is_integral_v<T>) {
    if (op == BinaryOp::And) return map_rows(a, b, std::bit_and());
    if (op == BinaryOp::Or) return map_rows(a, b, std::bit_or());
    if (op == BinaryOp::Xor) return map_rows(a, b, std::bit_xor());
    if (op == BinaryOp::ShiftLeft) return map_rows(a, b, shifted_left<T>);
    if (op == BinaryOp::ShiftRight) return map_rows(a, b, shifted_right<T>);
  }
  ONNXC_UNREACHABLE();
}

template <class T>
void apply_binary(BinaryOp op, std::span<T> a, std::span<T> b) {
  switch (op) {
    case BinaryOp::Add:
      return map_rows(a, b, std::plus<Wrapping<T>>());
    case BinaryOp::Subtract:
      return map_rows(a, b, std::minus<Wrapping<T>>());
    case BinaryOp::Multiply:
      return map_rows(a, b, std::multiplies<Wrapping<T>>());
    case BinaryOp::Divide:
      return map_rows(a, b, [](T x, T y) { return quotient(x, y); });
    case BinaryOp::Remainder:
      return map_rows(a, b, [](T x, T y) { return truncated_remainder(x, y); });
    case BinaryOp::Power:
      return map_rows(a, b, [](T x, T y) { return power(x, y); });
    case BinaryOp::Min:
      return map_rows(a, b, [](T x, T y) { return combine(Combiner::Min, x, y); });
    case BinaryOp::Max:
      return map_rows(a, b, [](T x, T y) { return combine(Combiner::Max, x, y); });
    case BinaryOp::And:
    case BinaryOp::Or:
    case BinaryOp::Xor:
    case BinaryOp::ShiftLeft:
    case BinaryOp::ShiftRight:
      return apply_bitwise(op, a, b);
  }
}

template <class T>
bool holds(CompareOp op, const T& a, const T& b) {
  switch (op) {
    case CompareOp::Equal:
      return a == b;
    case CompareOp::NotEqual:
      return a != b;
    case CompareOp::Less:
      return a < b;
    case CompareOp::LessOrEqual:
      return a <= b;
  }
  ONNXC_UNREACHABLE();
}

// Fills `result` with what `apply(row of a, row of b)` leaves in its first argument.
template <class T, class Apply>
Tensor zip(const Tensor& a, const Tensor& b, Tensor result, Apply apply) {
  RowReader<T> left(a, result.extents());
  RowReader<T> right(b, result.extents());
  for_each_chunk(result.size(), [&](int64_t first, int64_t count) {
    const std::span<T> row = left.next(count);
    apply(row, right.next(count));
    store(result, first, row);
  });
  return result;
}

Tensor compare_strings(CompareOp op, const Tensor& a, const Tensor& b, const Extents& extents) {
  Tensor result = Tensor::uninitialized(DType::Bool, extents);
  Offsets left(extents, broadcast_strides(a.extents(), extents));
  Offsets right(extents, broadcast_strides(b.extents(), extents));
  for (bool& answer : result.mutable_elements<bool>()) {
    answer = holds(op, a.elements<std::string>()[left.next(1)[0]],
                   b.elements<std::string>()[right.next(1)[0]]);
  }
  return result;
}

}  // namespace

Tensor unary(UnaryOp op, const Tensor& x) {
  return with_wide_type(x.dtype(), [&]<class T>(T) {
    Tensor result = Tensor::uninitialized(x.dtype(), x.extents());
    RowReader<T> reader(x);
    for_each_chunk(x.size(), [&](int64_t first, int64_t count) {
      const std::span<T> row = reader.next(count);
      apply_unary(op, x.dtype(), row);
      store(result, first, row);
    });
    return result;
  });
}

Tensor binary(BinaryOp op, const Tensor& a, const Tensor& b, const Extents& extents) {
  return with_wide_type(a.dtype(), [&]<class T>(T) {
    return zip<T>(a, b, Tensor::uninitialized(a.dtype(), extents),
                  [op](std::span<T> left, std::span<T> right) { apply_binary(op, left, right); });
  });
}

Tensor compare(CompareOp op, const Tensor& a, const Tensor& b, const Extents& extents) {
  ONNXC_CHECK(a.dtype() == b.dtype());
  if (a.dtype() == DType::String) return compare_strings(op, a, b, extents);
  return with_wide_type(a.dtype(), [&]<class T>(T) {
    return zip<T>(a, b, Tensor::uninitialized(DType::Bool, extents),
                  [op](std::span<T> left, std::span<T> right) {
                    map_rows(left, right, [op](T x, T y) { return holds(op, x, y); });
                  });
  });
}

Tensor select(const Tensor& condition, const Tensor& if_true, const Tensor& if_false,
              const Extents& extents) {
  Tensor result = copy_view(if_false, extents, broadcast_strides(if_false.extents(), extents));
  RowReader<int64_t> conditions(condition, extents);
  Offsets true_offsets(extents, broadcast_strides(if_true.extents(), extents));
  std::vector<int64_t> to;
  std::vector<int64_t> from;
  for_each_chunk(result.size(), [&](int64_t first, int64_t count) {
    const std::span<const int64_t> chosen = conditions.next(count);
    const std::span<const int64_t> offsets = true_offsets.next(count);
    to.clear();
    from.clear();
    for (int64_t i = 0; i < count; ++i) {
      if (chosen[i] == 0) continue;
      to.push_back(first + i);
      from.push_back(offsets[i]);
    }
    transfer_elements(result, to, if_true, from);
  });
  return result;
}

}  // namespace onnxc::inline ir::eval
