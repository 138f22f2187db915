// Copies an operand of a contraction into shared memory, one step of its depth at a time.
//
// Each thread keeps a pointer for a few lines, and a cursor for a few runs of the depth. Runs go by
// cp.async if they can. Others pass through registers, which are loaded a step early. Lines past
// the last repeat it, and depth past the end is zeros.
#pragma once

#include <vector>

#include "codegen/gpu/generators/contraction.h"
#include "codegen/gpu/generators/fragments.h"

namespace onnxc::codegen::gpu {

// How threads can read an operand.
struct OperandRuns {
  explicit OperandRuns(const Operand& operand);

  int length = 1;              // Neighbours in one access: at most a chunk, once converted.
  bool is_transposed = false;  // They run along the lines, and so do the rows of its SharedTile.
  bool is_async = false;
  bool are_chunks = false;
};

// A block's share of an operand.
struct OperandPart {
  loop::Expr matrix;
  loop::Expr first_line;
  int lines = 0;
  loop::Expr begin;  // Along the depth, at a multiple of a step.
  loop::Expr end;
};

// Where a stage holds `lines` of the operand.
SharedTile tile_of(const Operand& operand, const Tiling& tiling, int lines, loop::Expr start);

int loader_registers(const Operand& operand, const Tiling& tiling, int lines);  // Roughly.

class TileLoader {
 public:
  TileLoader(KernelBuilder& b, const Operand& operand, const Tiling& tiling,
             const OperandPart& part);

  // Starts the next step on its way. It has arrived after the wait for the copies and a barrier.
  void copy_step(const SharedTile& to);

 private:
  struct Line {
    loop::Expr place;                    // A pointer; the column, if the operand is quantised.
    std::vector<loop::Expr> first_taps;  // For each bound, where tap 0 reads.
  };
  struct Cursor {
    loop::Variable position;
    std::vector<loop::Variable> digits;  // Along each axis of the depth, if it has several.
  };
  struct Run {
    loop::Expr place;
    loop::Expr position;
    loop::Expr is_wanted;
  };

  void take_parameters();
  void find_lines();
  Line line_at(loop::Expr number);
  void start_cursors();
  void move_on(const Cursor& cursor) const;
  std::vector<Run> next_runs();  // For each cursor, those of all lines.
  loop::Expr destination(const SharedTile& to, int run) const;
  std::vector<loop::Expr> fetch(const Run& run);
  loop::Expr converted(const std::vector<loop::Expr>& fetched) const;

  KernelBuilder& b_;
  const Operand& operand_;
  const Tiling& tiling_;
  OperandPart part_;
  OperandRuns runs_;
  int element_bytes_;  // In shared memory.
  int step_;           // In elements.

  // Parameters: for each axis of the depth, and for each bound.
  std::vector<loop::Expr> extents_, strides_, step_digits_;
  std::vector<loop::Expr> dilations_, limits_;

  std::vector<Line> lines_;
  std::vector<Cursor> cursors_;
  std::vector<std::vector<loop::Variable>> fetched_;  // For each run of the next step.
};

}  // namespace onnxc::codegen::gpu
