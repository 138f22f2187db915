// A CPU's products of small matrices. A word is four bytes or two bf16, as in a dot product.
//
// AMX multiplies tiles of 16 rows by 16 words:
//
//   sum[i][j] += dot(a[i][k], b[k][j]) for each k
//
// Arm multiplies vectors of 2 rows by 2 words, and the rows of `b` are the product's columns:
//
//   sum[i][j] += dot(a[i][k], b[j][k]) for each k
//
// Integer sums are exact. Those of bf16 round as the CPU's dot product does.
#pragma once

#include <cstdint>

#include "codegen/loop/builder.h"

namespace onnxc::codegen::loop {

inline constexpr int kTileRows = 16;
inline constexpr int kTileRowBytes = 64;

inline Expr zero_tile(Builder& b) { return b.effect(Opcode::ZeroTile, {Scalar::Tile}, {}); }

inline Expr load_tile(Expr pointer, int64_t row_stride) {
  return pointer.builder().effect(Opcode::LoadTile, {Scalar::Tile}, {pointer}, row_stride);
}

inline void store_tile(Expr pointer, int64_t row_stride, Expr tile) {
  pointer.builder().effect(Opcode::StoreTile, {}, {pointer, tile}, row_stride);
}

// Of tiles or of vectors. A tile that was the `sum` must not be used again.
inline Expr multiply_matrices(MatrixType type, Expr a, Expr b, Expr sum) {
  return a.builder().effect(Opcode::MatrixMultiply, sum.type(), {a, b, sum},
                            static_cast<int64_t>(type));
}

}  // namespace onnxc::codegen::loop
