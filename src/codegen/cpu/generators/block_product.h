// The product of a block of rows with a matrix, both of them activations: the integers of a dot
// product, or f32 that it rounds as their compute type says. All of it happens in scratch memory.
//
// The matrix is packed once for many blocks, in strips that are one vector wide and run along the
// depth. Each lane holds a word: an f32, or the neighbours that a dot product takes.
#pragma once

#include <functional>
#include <optional>

#include "base/target/target.h"
#include "codegen/cpu/generators/row_blocks.h"

namespace onnxc::codegen::cpu {

struct BlockShape {
  int lanes = 1;
  int tile_rows = 1;
  int tile_strips = 1;
  int rows = 1;  // Whole tiles, and whole vectors.
};

BlockShape choose_block_shape(const Target& target);

class BlockProduct {
 public:
  // So many words of depth are summed, and then scaled. The strips of a tile then stay in the
  // first-level cache, and no sum of bytes overflows.
  static constexpr int64_t kBlockWords = 128;

  struct Problem {
    ComputeType compute = ComputeType::Full;
    DType operand = DType::F32;  // Of the rows.
    Dim depth;
    Dim columns;
    // Rows of words that are packed where they lie. If absent, the product has its own.
    std::optional<RowBlock> left;
    // The rows come through `store_weights`, and their factors through `scale_weights`.
    bool takes_weights = false;
  };
  using Reader = std::function<loop::Expr(loop::Expr row, loop::Expr first, Lanes lanes)>;

  BlockProduct(KernelBuilder& b, const Target& target, const BlockShape& shape,
               const Problem& problem);

  bool rounds_to_bytes() const { return column_steps_ != 0; }
  loop::Scalar operand_scalar() const {
    return takes_integers() ? format_.part : loop::Scalar::F32;
  }
  loop::Scalar sum_scalar() const {
    return takes_integers() ? loop::Scalar::I32 : loop::Scalar::F32;
  }

  // The strides count elements.
  void pack_matrix(loop::Expr matrix, Dim depth_stride, Dim column_stride) const;
  void pack_rows(loop::Expr count, const Reader& read) const;

  // For rows whose last vector is whole, and ends in zeros. What it rounds to bytes is given as
  // steps from 0 to 255.
  void store_weights(loop::Expr row, loop::Expr first, loop::Expr weights) const;
  // A vector of factors for the rows from `first` on, by which their sums are multiplied.
  void scale_weights(loop::Expr first, loop::Expr factors) const;

  // Also fills the rows that complete the last tile, and the columns that complete a vector.
  void multiply(loop::Expr count) const;
  const RowBlock& sums() const { return sums_; }

 private:
  // How operands lie in their words.
  struct Format {
    loop::Opcode multiply_add = loop::Opcode::MultiplyAdd;
    loop::Scalar part = loop::Scalar::F32;
    int row_bias = 0;  // The rows' bytes are stored less this.

    int parts() const { return 32 / bit_width(part); }
  };
  static Format choose_format(const Problem& problem, const Target& target);

  bool takes_integers() const { return problem_.operand != DType::F32; }
  bool has_zero_points() const;
  bool has_row_scales() const;
  loop::Expr strip_at(loop::Expr strip, loop::Expr word) const;
  loop::Expr column_sums_at(loop::Expr block, loop::Expr strip) const;
  loop::Expr narrowed(loop::Expr x) const;
  void store_left(loop::Expr row, loop::Expr first, loop::Expr parts) const;

  void pack_strip(loop::Expr strip, const std::function<loop::Expr(loop::Expr)>& read) const;
  loop::Expr measure_strip(loop::Expr strip,
                           const std::function<loop::Expr(loop::Expr)>& read) const;
  void sum_strip(loop::Expr strip) const;
  void pack_rows_of_bytes(loop::Expr count, const Reader& read) const;
  void multiply_tile(loop::Expr block, loop::Expr first_row, loop::Expr first_strip,
                     int strips) const;

  KernelBuilder& b_;
  BlockShape shape_;
  Problem problem_;
  Format format_;
  int column_steps_;  // 0 unless it rounds to bytes.
  Dim words_;
  Dim blocks_;  // Of depth.
  Dim strips_;

  loop::Expr packed_;
  loop::Expr staging_;  // One strip as floats.
  loop::Expr column_scales_;
  loop::Expr column_sums_;  // For each block.
  RowBlock left_;
  RowBlock sums_;
  RowWords row_scales_;
  RowWords row_factors_;
  RowWords zero_points_;  // As the rows' bytes are stored.
  RowVectors lows_;
  RowVectors highs_;
};

}  // namespace onnxc::codegen::cpu
