#include "codegen/loop/arithmetic.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/support/diagnostic.h"
#include "codegen/loop/libm/libm.h"

namespace onnxc::codegen::loop {
namespace {

bool is_comparison(Opcode opcode) {
  return opcode >= Opcode::Equal && opcode <= Opcode::LessOrEqualUnsigned;
}

// Only what index arithmetic needs; LLVM folds the rest.
std::optional<int64_t> fold(Opcode opcode, int64_t a, int64_t b) {
  const auto left = static_cast<uint64_t>(a);
  const auto right = static_cast<uint64_t>(b);
  if (opcode == Opcode::Add) return static_cast<int64_t>(left + right);
  if (opcode == Opcode::Subtract) return static_cast<int64_t>(left - right);
  if (opcode == Opcode::Multiply) return static_cast<int64_t>(left * right);
  if (opcode == Opcode::DivideUnsigned && a >= 0 && b > 0) return a / b;
  if (opcode == Opcode::Min) return std::min(a, b);
  if (opcode == Opcode::Max) return std::max(a, b);
  if (opcode == Opcode::And) return a & b;
  if (opcode == Opcode::Or) return a | b;
  if (opcode == Opcode::Xor) return a ^ b;
  if (opcode == Opcode::Equal) return a == b;
  if (opcode == Opcode::NotEqual) return a != b;
  if (opcode == Opcode::Less) return a < b;
  if (opcode == Opcode::LessOrEqual) return a <= b;
  if (opcode == Opcode::LessUnsigned) return left < right;
  return std::nullopt;
}

// x + c as (x, c).
std::pair<Expr, int64_t> split_constant(Expr sum) {
  if (sum.instruction().opcode == Opcode::Add) {
    if (const auto constant = sum.operand(1).constant()) return {sum.operand(0), *constant};
  }
  return {sum, 0};
}

// Constant addends move outwards, where they end up as displacements of loads and stores.
std::optional<Expr> simplify_integers(Opcode opcode, Expr a, Expr b) {
  const auto right = b.constant();
  const auto [base, addend] = split_constant(a);
  if (opcode == Opcode::Add) {
    if (right == 0) return a;
    if (addend != 0) return right ? base + (b + addend) : (base + b) + addend;
    if (const auto [other, more] = split_constant(b); more != 0) return (a + other) + more;
  } else if (opcode == Opcode::Subtract) {
    if (a.id() == b.id()) return like(a, 0);
    if (right) return a + (0 - b);
  } else if (opcode == Opcode::Multiply) {
    if (right == 0) return b;
    if (right == 1) return a;
    if (right && addend != 0) return (base * b) + (b * addend);
  } else if (opcode == Opcode::DivideUnsigned) {
    if (right == 1 || a.constant() == 0) return a;
  } else if (opcode == Opcode::And || opcode == Opcode::Or) {
    if (right == 0) return opcode == Opcode::And ? b : a;
    if (right == -1) return opcode == Opcode::And ? a : b;
  }
  return std::nullopt;
}

bool commutes(Opcode opcode) {
  return opcode == Opcode::Add || opcode == Opcode::Multiply || opcode == Opcode::And ||
         opcode == Opcode::Or;
}

}  // namespace

Expr apply(Opcode opcode, Expr x) { return x.builder().pure(opcode, x.type(), {x}); }

Expr apply(Opcode opcode, Expr a, Expr b) {
  ONNXC_CHECK(a.scalar() == b.scalar());
  const int lanes = std::max(a.lanes(), b.lanes());
  a = splat(a, lanes);
  b = splat(b, lanes);
  const Type type = {is_comparison(opcode) ? Scalar::Bit : a.scalar(), lanes};
  const auto left = a.constant();
  const auto right = b.constant();
  if (left && right) {
    if (const auto folded = fold(opcode, *left, *right)) return a.builder().integer(type, *folded);
  } else if (!is_float(a.scalar())) {
    if (left && commutes(opcode)) std::swap(a, b);
    if (const auto simpler = simplify_integers(opcode, a, b)) return *simpler;
  }
  return a.builder().pure(opcode, type, {a, b});
}

Expr multiply_add(Expr a, Expr b, Expr addend) {
  if (!is_float(a.scalar())) return (a * b) + addend;
  const int lanes = std::max({a.lanes(), b.lanes(), addend.lanes()});
  return a.builder().pure(Opcode::MultiplyAdd, {a.scalar(), lanes},
                          {splat(a, lanes), splat(b, lanes), splat(addend, lanes)});
}

Expr dot(Opcode opcode, Expr a, Expr b, Expr sum) {
  if (opcode == Opcode::MultiplyAdd) return multiply_add(a, b, sum);
  return a.builder().pure(opcode, sum.type(), {splat(a, sum.lanes()), splat(b, sum.lanes()), sum});
}

Expr select(Expr condition, Expr if_true, Expr if_false) {
  ONNXC_CHECK(condition.scalar() == Scalar::Bit && if_true.scalar() == if_false.scalar());
  const int lanes = std::max({condition.lanes(), if_true.lanes(), if_false.lanes()});
  if_true = splat(if_true, lanes);
  if_false = splat(if_false, lanes);
  if (const auto known = condition.constant()) return *known != 0 ? if_true : if_false;
  return condition.builder().pure(Opcode::Select, if_true.type(),
                                  {splat(condition, lanes), if_true, if_false});
}

Expr convert(Expr x, Scalar to, Opcode how) {
  if (const auto known = x.constant(); known && how == Opcode::Convert && !is_float(to))
    return x.builder().integer({to, x.lanes()}, *known);
  return x.scalar() == to ? x : x.builder().pure(how, {to, x.lanes()}, {x});
}

Expr as_index(Expr x) {
  if (x.scalar() == Scalar::I64) return x;
  const auto [variable, constant] = split_constant(x);
  return convert(variable, Scalar::I64) + constant;
}

Expr bitcast(Expr x, Scalar to) {
  const int bits = bit_width(x.scalar()) * x.lanes();
  ONNXC_CHECK(bits % bit_width(to) == 0);
  return x.scalar() == to ? x : x.builder().pure(Opcode::Bitcast, {to, bits / bit_width(to)}, {x});
}

Expr round_to_bytes(Expr x, int zero_point) {
  return x.builder().pure(Opcode::RoundToBytes, {Scalar::I8, x.lanes()}, {x}, zero_point);
}

Expr join(Expr low, Expr high) {
  ONNXC_CHECK(low.type() == high.type() && low.lanes() > 1);
  return low.builder().pure(Opcode::Join, {low.scalar(), 2 * low.lanes()}, {low, high});
}

Expr splat(Expr x, int lanes) {
  if (x.lanes() == lanes) return x;
  ONNXC_CHECK(x.lanes() == 1);
  const Instruction scalar = x.instruction();
  if (scalar.opcode == Opcode::Constant)
    return x.builder().pure(Opcode::Constant, {x.scalar(), lanes}, {}, scalar.immediate);
  return x.builder().pure(Opcode::Splat, {x.scalar(), lanes}, {x});
}

Expr extract(Expr x, int lane) {
  return x.lanes() == 1 ? x : x.builder().pure(Opcode::Extract, {x.scalar()}, {x}, lane);
}

Expr insert(Expr vector, int lane, Expr x) {
  return vector.lanes() == 1 ? x
                             : x.builder().pure(Opcode::Insert, vector.type(), {vector, x}, lane);
}

Expr fold_lanes(Expr vector, const std::function<Expr(Expr, Expr)>& combine, int lanes) {
  for (int half = vector.lanes() / 2; half >= lanes; half /= 2) {
    const auto part = [&](int first) {
      return vector.builder().pure(half == 1 ? Opcode::Extract : Opcode::Part,
                                   {vector.scalar(), half}, {vector}, first);
    };
    vector = combine(part(0), part(half));
  }
  return vector;
}

Expr splat_in_groups(Expr vector, int group, int member) {
  for (int block = 1; block < std::min(group, vector.lanes()); block *= 2)
    vector = vector.builder().pure((member & block) == 0 ? Opcode::ZipEven : Opcode::ZipOdd,
                                   vector.type(), {vector, vector}, block);
  return vector;
}

Expr permute(Expr a, Expr b, Expr numbers) {
  ONNXC_CHECK(a.type() == b.type() && a.lanes() > 1 && numbers.lanes() > 1);
  return a.builder().pure(Opcode::Permute, {a.scalar(), numbers.lanes()}, {a, b, numbers});
}

Expr look_up(std::span<const float, kTableLanes> table, Expr numbers) {
  Builder& b = numbers.builder();
  Expr entries = b.number({Scalar::F32, kTableLanes}, 0);
  for (int lane = 0; lane < kTableLanes; ++lane)
    entries = insert(entries, lane, b.number({Scalar::F32}, table[lane]));
  return b.pure(Opcode::LookUp, {Scalar::F32, numbers.lanes()}, {entries, numbers});
}

std::vector<Expr> transposed(std::vector<Expr> vectors) {
  Builder& b = vectors.front().builder();
  for (int64_t block = std::ssize(vectors) / 2; block > 0; block /= 2) {
    for (int64_t i = 0; i < std::ssize(vectors); ++i) {
      if ((i & block) != 0) continue;
      const Expr low = vectors[i];
      const Expr high = vectors[i + block];
      vectors[i] = b.pure(Opcode::ZipEven, low.type(), {low, high}, block);
      vectors[i + block] = b.pure(Opcode::ZipOdd, low.type(), {low, high}, block);
    }
  }
  return vectors;
}

Expr advance(Expr pointer, Expr count, int64_t bytes_each) {
  if (const auto known = count.constant()) return advance(pointer, *known * bytes_each);
  int64_t displacement = 0;
  if (pointer.instruction().opcode == Opcode::Advance) {
    if (const auto bytes = pointer.operand(1).constant()) {
      displacement = *bytes;
      pointer = pointer.operand(0);
    }
  }
  const auto [variable, constant] = split_constant(count);
  const Expr moved =
      pointer.builder().pure(Opcode::Advance, pointer.type(), {pointer, variable}, bytes_each);
  return advance(moved, displacement + (constant * bytes_each));
}

Expr advance(Expr pointer, int64_t bytes) {
  if (bytes == 0) return pointer;
  if (pointer.instruction().opcode == Opcode::Advance) {
    if (const auto earlier = pointer.operand(1).constant())
      return advance(pointer.operand(0), *earlier + bytes);
  }
  Builder& b = pointer.builder();
  return b.pure(Opcode::Advance, pointer.type(), {pointer, b.integer({Scalar::I64}, bytes)}, 1);
}

Expr call_import(runtime::Import function, Expr a, Expr b) {
  if (a.builder().is_for_gpu()) return libm::evaluate(function, a, b);
  const int lanes = std::max(a.lanes(), b.lanes());
  Expr result = splat(like(a, 0), lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    const Expr wide = a.builder().pure(
        Opcode::CallImport, {Scalar::F64},
        {convert(extract(a, lane), Scalar::F64), convert(extract(b, lane), Scalar::F64)},
        static_cast<int>(function));
    result = insert(result, lane, convert(wide, a.scalar()));
  }
  return result;
}

}  // namespace onnxc::codegen::loop
