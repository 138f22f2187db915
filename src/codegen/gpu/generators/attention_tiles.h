// An attention's operands in shared memory, and how a block brings them there.
#pragma once

#include <optional>
#include <vector>

#include "codegen/fusion/point.h"
#include "codegen/gpu/generators/attention.h"
#include "codegen/gpu/generators/fragments.h"

namespace onnxc::codegen::gpu {

// Two warps share long lines, and so these are filled up to an even number of slices.
int padded_length(int length);
// The bytes from one line of a tile to the next. Zeros fill a line up to whole slices, and one more
// chunk puts the same chunk of 8 lines into different banks, whatever their length.
int tile_pitch(DType dtype, int length);

// Some lines of an operand: queries, keys or values.
class OperandTile {
 public:
  // `head` fixes the axes that neither count the lines nor run along them.
  OperandTile(const AttentionOperand& operand, Coordinate head, Axes line_axes, int inner_axis,
              loop::Expr start, int lines);

  const AttentionOperand& operand() const { return operand_; }
  int slices() const { return (pitch_ - kChunkBytes) / kSliceBytes; }
  int lanes() const { return lanes_; }  // Of what a thread reads at once. They divide the length.
  int pitch() const { return pitch_; }
  loop::Expr at(loop::Expr line, loop::Expr byte) const;
  loop::Expr end() const { return advance(start_, int64_t{lines_} * pitch_); }

  // All threads together. Zeros follow the first `count` lines, an i32 of at least 1. The tile is
  // whole after a commit, a wait for that, and a barrier.
  void fill(KernelBuilder& b, loop::Expr first, loop::Expr count) const;
  // From the operand itself, as f32.
  loop::Expr read(loop::Expr line, loop::Expr column) const;

 private:
  void find_plain_load();
  bool lies_across() const;
  std::vector<Coordinate> coordinates(loop::Expr line, loop::Expr column) const;
  void fill_line(KernelBuilder& b, loop::Expr to, loop::Expr line, loop::Expr is_wanted,
                 const std::vector<loop::Expr>& columns) const;

  const AttentionOperand& operand_;
  Coordinate head_;
  Axes line_axes_;
  int inner_axis_;
  loop::Expr start_;
  int lines_;
  int length_;
  int pitch_;
  int lanes_;
  const Access* plain_ = nullptr;  // If its lines can be copied as they are,
  std::optional<TermId> is_kept_;  // but for those where this is false, which are zeros.
};

}  // namespace onnxc::codegen::gpu
