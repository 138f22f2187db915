// Element-wise work on operands that lie in another order than the result. A block turns a square
// of each over in shared memory, so that a warp reads neighbours and writes neighbours.
#include <algorithm>
#include <map>

#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/turn.h"
#include "codegen/gpu/generators/kernel_builder.h"
#include "codegen/gpu/generators/map.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::Scalar;

constexpr int kSide = kWarpSize;
constexpr int kPitch = kSide + 1;  // A column then lies in all banks, as a row does.
constexpr int kWarps = 8;
constexpr size_t kMostTurned = 4;  // Their squares fit in 48 KB.

// Narrow elements take a bank each.
Scalar slot_scalar(DType dtype) {
  const Scalar scalar = register_scalar(dtype);
  return bit_width(scalar) < 32 ? Scalar::I32 : scalar;
}

}  // namespace

std::optional<GeneratedKernel> generate_transposing_map(const Fusion& fusion, const Gpu& gpu) {
  std::optional<Turn> turn = find_turn(fusion, [](DType) { return true; });
  if (!turn) return std::nullopt;
  turn->turned.resize(std::min(turn->turned.size(), kMostTurned));
  const Dim rows = extent_of(fusion, turn->rows);
  const Dim columns = extent_of(fusion, turn->columns);
  const Dim down = ceil_divide(rows, Dim(kSide));
  const Dim across = ceil_divide(columns, Dim(kSide));

  KernelBuilder b(gpu, extent_of(fusion, turn->outer) * down * across, kWarps * kWarpSize);
  const Scalar type = index_type(product(fusion.extents));
  const auto size = [&](Dim dim) { return b.index_as(type, dim); };
  const Expr square = convert(b.block(), type);
  const Expr strip = quotient(square, size(max(across, 1)));
  const Expr left = remainder(square, size(max(across, 1))) * kSide;
  const Expr top = remainder(strip, size(max(down, 1))) * kSide;
  const Coordinate outer = {turn->outer, quotient(strip, size(max(down, 1)))};
  const auto point_at = [&](Expr row, Expr column) {
    return Point(fusion, {outer, {turn->rows, row}, {turn->columns, column}}, {});
  };

  std::map<TermId, Expr> squares;
  const auto slot = [&](TermId id, Expr row, Expr column) {
    return advance(squares.at(id), (column * kPitch) + row,
                   bit_width(slot_scalar(fusion.terms[id].dtype)) / 8);
  };
  for (const TermId id : turn->turned) {
    const Scalar scalar = slot_scalar(fusion.terms[id].dtype);
    squares[id] = b.reserve_shared(kSide * kPitch * bit_width(scalar) / 8);
    // Past an edge it reads the last element again, so that no load waits for a branch.
    const Expr row = min(top + convert(b.lane(), type), size(rows) - 1);
    for (int first = 0; first < kSide; first += kWarps) {
      const Expr column = min(left + convert(b.warp(), type) + first, size(columns) - 1);
      b.store(slot(id, b.lane(), b.warp() + first),
              convert(point_at(row, column).value(id), scalar));
    }
  }
  barrier(b);

  const Expr column = left + convert(b.lane(), type);
  b.when(column < size(columns), [&] {
    const Expr height = convert(min(size(rows) - top, kSide), Scalar::I32);
    b.loop(b.warp(), height, kWarps, [&](Expr row) {
      Point point = point_at(top + convert(row, type), column);
      for (const TermId id : turn->turned) {
        const DType dtype = fusion.terms[id].dtype;
        point.define(id, convert(b.load({slot_scalar(dtype)}, slot(id, row, b.lane())),
                                 register_scalar(dtype)));
      }
      point.store_all();
    });
  });
  return b.finish("transposing map", product(fusion.extents) * cost_of(fusion));
}

}  // namespace onnxc::codegen::gpu
