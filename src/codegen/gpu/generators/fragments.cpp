#include "codegen/gpu/generators/fragments.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::kTf32Mask;
using loop::MatrixType;
using loop::Scalar;

// A tensor core loses bits of denormals, so both parts of every f32 are made normal.
constexpr double kSplitScale = 0x1p23;

// What a row's bytes are XORed with. Two rows of 64 bytes fill the banks once.
template <class Row>
Row swizzle(Row row, int row_bytes) {
  return row_bytes == 64 ? (row & 6) * (kChunkBytes / 2) : (row & 7) * kChunkBytes;
}

// Four matrices that cover 16 rows of 32 bytes. The second lies below the first, or beside it.
Expr load_square(KernelBuilder& b, const SharedTile& tile, Expr first, int line, int slice,
                 bool second_is_below) {
  const Expr lane = b.lane();
  const Expr row = second_is_below ? lane & 15 : (lane & 7) | ((lane & 16) >> 1);
  const Expr byte = second_is_below ? lane & 16 : (lane & 8) * 2;
  if (!tile.is_transposed)
    return load_matrices(tile.at(first + row, byte, line, slice * kSliceBytes), 4);
  return load_matrices(tile.at(row, (first * 2) + byte, slice * kSliceBytes / 2, line * 2), 4,
                       /*transposed=*/true);
}

}  // namespace

std::optional<MatrixType> matrix_type_of(DType left) {
  if (left == DType::F16) return MatrixType::F16;
  if (left == DType::BF16) return MatrixType::Bf16;
  if (left == DType::U8) return MatrixType::MixedBytes;
  if (left == DType::I8) return MatrixType::SignedBytes;
  return std::nullopt;
}

Expr SharedTile::at(Expr row, Expr byte, int more_rows, int more_bytes) const {
  Expr offset = (row * row_bytes) + (byte ^ swizzle(row, row_bytes));
  if (const int flipped = more_bytes ^ swizzle(more_rows, row_bytes); flipped != 0)
    offset = offset ^ flipped;
  return advance(advance(start, offset, 1), int64_t{more_rows} * row_bytes);
}

Expr load_left_fragment(KernelBuilder& b, const SharedTile& tile, Expr first, int line, int slice) {
  return load_square(b, tile, first, line, slice, /*second_is_below=*/!tile.is_transposed);
}

std::array<Expr, 2> load_right_fragments(KernelBuilder& b, const SharedTile& tile, Expr first,
                                         int line, int slice) {
  const Expr both =
      load_square(b, tile, first, line, slice, /*second_is_below=*/tile.is_transposed);
  return {part_of(both, 0, 2), part_of(both, 2, 2)};
}

// The high part is rounded by integer arithmetic, which is cheaper than round_to_tf32. Where that
// goes wrong, the low part is not finite.
SplitFragment split_tf32(Expr fragment) {
  const Expr scaled = bitcast(fragment, Scalar::F32) * kSplitScale;
  const Expr high = (bitcast(scaled, Scalar::I32) + (-kTf32Mask / 2)) & kTf32Mask;
  const Expr low = scaled - bitcast(high, Scalar::F32);
  return {high, bitcast(low, Scalar::I32) & kTf32Mask};
}

Expr add_split_products(Expr sum, std::span<const SplitFragment> left,
                        std::span<const SplitFragment> right) {
  Expr part = like(sum, 0);
  for (size_t slice = 0; slice < left.size(); ++slice) {
    part = matrix_multiply(MatrixType::Tf32, left[slice].low, right[slice].high, part);
    part = matrix_multiply(MatrixType::Tf32, left[slice].high, right[slice].low, part);
  }
  for (size_t slice = 0; slice < left.size(); ++slice)
    part = matrix_multiply(MatrixType::Tf32, left[slice].high, right[slice].high, part);
  return multiply_add(part, like(part, 1 / (kSplitScale * kSplitScale)), sum);
}

}  // namespace onnxc::codegen::gpu
