// Finishes the tiles of a contraction: computes the fusion's other terms from the sums, and stores.
#pragma once

#include <span>
#include <vector>

#include "codegen/cpu/generators/contraction.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::cpu {

// Where a panel's results lie.
struct PanelPlace {
  Coordinate batch;
  loop::Expr group;
  loop::Expr column;  // The panel's first, within the group.
};

class TileEpilogue {
 public:
  TileEpilogue(const Fusion& fusion, const Contraction& op, const Tiling& tiling);

  // A long epilogue runs as a loop over the parked tile instead, where it has all the registers.
  bool is_unrolled() const;
  // Whether `finish` takes this panel, and whether it takes all.
  loop::Expr is_whole(const PanelPlace& panel) const;
  bool has_only_whole_panels() const { return columns_ % whole_width_ == 0; }

  void prefetch(const PanelPlace& panel, loop::Expr row) const;
  // `sums` are for each row, and within it for each vector.
  void finish(const PanelPlace& panel, const std::vector<loop::Expr>& rows,
              std::span<const loop::Expr> sums) const;
  // The same for any panel, from sums in memory.
  void finish_parked(const PanelPlace& panel, loop::Expr first_row, loop::Expr height,
                     loop::Expr parking) const;

 private:
  // Neighbouring vectors of a whole panel that are finished as one.
  struct Run {
    int first;
    int vectors;
  };

  Lanes lanes_of(loop::Builder& b, Run run) const;
  Point point_at(const PanelPlace& panel, loop::Expr row, loop::Expr column, Lanes lanes) const;
  void finish_at(const PanelPlace& panel, loop::Expr row, loop::Expr column, Lanes lanes,
                 loop::Expr sums) const;

  const Fusion& fusion_;
  const Contraction& op_;
  const Tiling& tiling_;
  Dim columns_;  // Of one group.
  int64_t whole_width_;
  std::vector<Run> runs_;
};

}  // namespace onnxc::codegen::cpu
