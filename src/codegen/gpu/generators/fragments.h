// Operands of the tensor cores: how they lie in shared memory, and how a warp loads them.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "codegen/gpu/generators/kernel_builder.h"

namespace onnxc::codegen::gpu {

inline constexpr int kChunkBytes = 16;  // What one thread copies, and one row of an ldmatrix.
inline constexpr int kSliceBytes = 32;  // The depth of one mma.
inline constexpr int kFragmentRows = 16;
inline constexpr int kFragmentColumns = 8;

// None unless the tensor cores multiply a left operand of this type exactly as it is.
std::optional<loop::MatrixType> matrix_type_of(DType left);

// The lines of an operand (rows of the left one, columns of the right one) by some of its depth.
// The chunks of each row are swizzled, so that the same chunk of 8 rows lies in different banks.
struct SharedTile {
  loop::Expr start;            // Aligned to 128 bytes.
  int row_bytes = 0;           // A power of two, from 64.
  bool is_transposed = false;  // Each row is a step of depth, of 16-bit elements; else a line.

  // Byte `byte + more_bytes` of row `row + more_rows`. Neither sum may carry: then addresses that
  // differ only in the constants share their arithmetic.
  loop::Expr at(loop::Expr row, loop::Expr byte, int more_rows = 0, int more_bytes = 0) const;
};

// Of the 16 lines from `first + line`, in this slice of the depth. `first` is a multiple of a
// power of two above `line`. The right operand has a fragment for each 8 lines.
loop::Expr load_left_fragment(KernelBuilder& b, const SharedTile& tile, loop::Expr first, int line,
                              int slice);
std::array<loop::Expr, 2> load_right_fragments(KernelBuilder& b, const SharedTile& tile,
                                               loop::Expr first, int line, int slice);

// ---- float32 as three TF32 products, after Ootomo and Yokota (2022)

// x times 2^23 is high + low, but for one unit in its last place. So are denormals.
struct SplitFragment {
  loop::Expr high;
  loop::Expr low;
};
SplitFragment split_tf32(loop::Expr fragment);  // Of f32, or their bits.

// `sum` plus the products of one or two slices. A tensor core truncates, so it adds only these to
// each other. The result counts only if it is below kLargestSplitSum in size: an operand from
// 2^105 on, or a product from 2^82 on, makes it larger or NaN, whatever the formula gives.
inline constexpr double kLargestSplitSum = 0x1p80;
loop::Expr add_split_products(loop::Expr sum, std::span<const SplitFragment> left,
                              std::span<const SplitFragment> right);

}  // namespace onnxc::codegen::gpu
