#include "codegen/loop/gpu_operations.h"

#include "base/support/diagnostic.h"
#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen::loop {
namespace {

Expr for_each_lane(Expr vector, Scalar result, const std::function<Expr(Expr)>& compute) {
  Expr all = vector.builder().number({result, vector.lanes()}, 0);
  for (int lane = 0; lane < vector.lanes(); ++lane)
    all = insert(all, lane, compute(extract(vector, lane)));
  return all;
}

}  // namespace

void barrier(Builder& b) { b.effect(Opcode::Barrier, {}, {}); }
void warp_barrier(Builder& b) { b.effect(Opcode::WarpBarrier, {}, {}); }

Expr shuffle(ShuffleMode mode, Expr value, Expr lane) {
  const Scalar scalar = value.scalar();
  const auto moved = [&](Expr part) { return shuffle(mode, part, lane); };
  if (value.lanes() > 1) return for_each_lane(value, scalar, moved);
  if (scalar == Scalar::I32)
    return value.builder().effect(Opcode::Shuffle, {scalar}, {value, lane}, static_cast<int>(mode));
  if (bit_width(scalar) >= 32) return bitcast(moved(bitcast(value, Scalar::I32)), scalar);
  return convert(moved(convert(value, is_float(scalar) ? Scalar::F32 : Scalar::I32)), scalar);
}

Expr reduce_lanes(Expr value, int lanes, const std::function<Expr(Expr, Expr)>& combine) {
  for (int distance = lanes / 2; distance > 0; distance /= 2)
    value = combine(
        value, shuffle(ShuffleMode::Xor, value, value.builder().integer({Scalar::I32}, distance)));
  return value;
}

Expr load_matrices(Expr row, int count, bool transposed) {
  ONNXC_CHECK(row.scalar() == Scalar::Shared && (count == 1 || count == 2 || count == 4));
  return row.builder().effect(Opcode::LoadMatrices, {Scalar::I32, count}, {row},
                              transposed ? 1 : 0);
}

Expr matrix_multiply(MatrixType type, Expr a, Expr b, Expr sum) {
  const bool integers = type == MatrixType::MixedBytes || type == MatrixType::SignedBytes;
  ONNXC_CHECK((a.type() == Type{Scalar::I32, 4} && b.type() == Type{Scalar::I32, 2} &&
               sum.type() == Type{integers ? Scalar::I32 : Scalar::F32, 4}));
  return a.builder().effect(Opcode::MatrixMultiply, sum.type(), {a, b, sum},
                            static_cast<int>(type));
}

Expr vector_of(const std::vector<Expr>& lanes) {
  const Expr first = lanes.front();
  Expr vector = first.builder().number({first.scalar(), static_cast<int>(lanes.size())}, 0);
  for (int lane = 0; lane < std::ssize(lanes); ++lane) vector = insert(vector, lane, lanes[lane]);
  return vector;
}

Expr part_of(Expr vector, int first, int lanes) {
  if (vector.lanes() == lanes) return vector;
  return vector.builder().pure(Opcode::Part, {vector.scalar(), lanes}, {vector}, first);
}

Expr round_to_tf32(Expr x) {
  return for_each_lane(x, Scalar::I32, [](Expr one) {
    return one.builder().pure(Opcode::RoundToTf32, {Scalar::I32}, {one});
  });
}

Expr rough_exp2(Expr x) {
  return for_each_lane(x, Scalar::F32, [](Expr one) { return apply(Opcode::RoughExp2, one); });
}

void copy_async(Expr to, Expr from, int bytes, Expr is_wanted) {
  Builder& b = to.builder();
  ONNXC_CHECK(to.scalar() == Scalar::Shared && from.scalar() == Scalar::Pointer &&
              (bytes == 4 || bytes == 8 || bytes == 16));
  Expr read;
  if (is_wanted && is_wanted.constant().value_or(0) == 0)
    read = select(is_wanted, b.integer({Scalar::I32}, bytes), b.integer({Scalar::I32}, 0));
  b.effect(Opcode::CopyAsync, {}, {to, from, read}, bytes);
}

void commit_copies(Builder& b) { b.effect(Opcode::CommitCopies, {}, {}); }
void wait_for_copies(Builder& b, int groups_left) {
  b.effect(Opcode::WaitForCopies, {}, {}, groups_left);
}

Expr atomic(AtomicOp op, Expr pointer, Expr value, Expr expected) {
  ONNXC_CHECK(!is_float(value.scalar()));  // The order of a sum would change its bits.
  return value.builder().effect(Opcode::Atomic, value.type(), {pointer, value, expected},
                                static_cast<int>(op));
}

void fence(Builder& b) { b.effect(Opcode::Fence, {}, {}); }

Expr only_where(Expr condition, Expr otherwise, const std::function<Expr()>& compute) {
  if (const auto known = condition.constant()) return *known != 0 ? compute() : otherwise;
  const Variable result(otherwise);
  condition.builder().when(condition, [&] { result.set(compute()); });
  return result.get();
}

}  // namespace onnxc::codegen::loop
