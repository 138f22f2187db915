#include "codegen/cpu/generators/tile_epilogue.h"

#include <algorithm>
#include <bit>

#include "base/support/checked.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;

constexpr int kCostliestUnrolledEpilogue = 16;
// Quantisations are spelt in many terms, and take few instructions.
constexpr int kLongestUnrolledRequantisation = 32;

// Narrow results fill a register only if several vectors of sums are finished together.
unsigned vectors_per_store(const Fusion& fusion, const Contraction& op) {
  int64_t narrowest = element_bytes(op.dtype);
  for (const Store& store : fusion.stores)
    if (store.access.strides.back() == 1)
      narrowest = std::min(narrowest, element_bytes(fusion.terms[store.term].dtype));
  return element_bytes(op.dtype) / narrowest;
}

Expr joined(std::span<const Expr> vectors) {
  const size_t half = vectors.size() / 2;
  if (half == 0) return vectors.front();
  const Expr low = joined(vectors.first(half));
  return join(low, joined(vectors.subspan(half)));
}

}  // namespace

TileEpilogue::TileEpilogue(const Fusion& fusion, const Contraction& op, const Tiling& tiling)
    : fusion_(fusion),
      op_(op),
      tiling_(tiling),
      columns_(fusion.extents.back() / op.groups),
      whole_width_(columns_.is_constant()
                       ? std::clamp<int64_t>(columns_.constant(), 1, tiling.width())
                       : tiling.width()) {
  const auto vectors = static_cast<int>(ceil_divide(whole_width_, int64_t{tiling.lanes}));
  for (int first = 0; first < vectors; first += runs_.back().vectors) {
    const unsigned most = std::min<unsigned>(vectors - first, vectors_per_store(fusion, op));
    runs_.push_back({first, static_cast<int>(std::bit_floor(most))});
  }
}

bool TileEpilogue::is_unrolled() const {
  const auto is_one_instruction = [](const Term& term) { return cost_of(term) <= 1; };
  const bool requantises =
      is_integer(op_.dtype) && std::ranges::all_of(fusion_.terms, is_one_instruction);
  return columns_.range().max >= whole_width_ &&
         cost_of(fusion_) <=
             (requantises ? kLongestUnrolledRequantisation : kCostliestUnrolledEpilogue);
}

Expr TileEpilogue::is_whole(const PanelPlace& panel) const {
  loop::Builder& b = panel.column.builder();
  return has_only_whole_panels() ? b.integer({loop::Scalar::Bit}, 1)
                                 : panel.column + whole_width_ <= b.index(columns_);
}

Lanes TileEpilogue::lanes_of(loop::Builder& b, Run run) const {
  const int count = run.vectors * tiling_.lanes;
  const int64_t rest = whole_width_ - (int64_t{run.first} * tiling_.lanes);
  return {count, rest < count ? b.index(rest) : Expr()};
}

Point TileEpilogue::point_at(const PanelPlace& panel, Expr row, Expr column, Lanes lanes) const {
  const Axes column_axis = {static_cast<int>(fusion_.extents.size()) - 1};
  const Expr in_fusion = (panel.group * row.builder().index(columns_)) + column;
  return {fusion_, {panel.batch, {op_.rows, row}, {column_axis, in_fusion}}, lanes};
}

void TileEpilogue::finish_at(const PanelPlace& panel, Expr row, Expr column, Lanes lanes,
                             Expr sums) const {
  Point point = point_at(panel, row, column, lanes);
  point.define_anchor(sums);
  point.store_all();
}

void TileEpilogue::prefetch(const PanelPlace& panel, Expr row) const {
  point_at(panel, row, panel.column, {static_cast<int>(tiling_.width())}).prefetch(op_.rows);
}

void TileEpilogue::finish(const PanelPlace& panel, const std::vector<Expr>& rows,
                          std::span<const Expr> sums) const {
  for (size_t row = 0; row < rows.size(); ++row) {
    for (const Run run : runs_)
      finish_at(panel, rows[row], panel.column + (run.first * tiling_.lanes),
                lanes_of(panel.column.builder(), run),
                joined(sums.subspan((row * tiling_.vectors) + run.first, run.vectors)));
  }
}

void TileEpilogue::finish_parked(const PanelPlace& panel, Expr first_row, Expr height,
                                 Expr parking) const {
  loop::Builder& b = parking.builder();
  const int64_t size = element_bytes(op_.dtype);
  const auto finish_lanes = [&](Expr row, Expr column, Lanes lanes) {
    const Expr parked = advance(parking, (row * tiling_.width()) - panel.column, size);
    finish_at(panel, first_row + row, column, lanes,
              b.load({memory_scalar(op_.dtype), lanes.count}, advance(parked, column, size)));
  };
  const auto in_chains = [&] {
    // A small tile is finished at once, or its last row would be finished twice.
    const bool is_small = tiling_.rows * tiling_.vectors <= kChains * 3 / 2;
    const int rows =
        is_small ? tiling_.rows : std::clamp(kChains / tiling_.vectors, 1, tiling_.rows);
    const auto count = static_cast<int>(runs_.size());
    b.loop(b.index(0), height, rows, [&](Expr row) {
      b.interleave(rows * count, [&](int i) {
        const int below = i / count;
        const Run run = runs_[i % count];
        finish_lanes(below == 0 ? row : min(row + below, height - 1),
                     panel.column + (run.first * tiling_.lanes), lanes_of(b, run));
      });
    });
  };
  const bool chains = !is_unrolled() && columns_.range().max >= whole_width_;
  b.when(is_whole(panel) & (chains ? 1 : 0), in_chains, [&] {
    b.loop(height, [&](Expr row) {
      for_each_vector(panel.column, min(panel.column + tiling_.width(), b.index(columns_)),
                      columns_, tiling_.lanes,
                      [&](Expr column, Lanes lanes) { finish_lanes(row, column, lanes); });
    });
  });
}

}  // namespace onnxc::codegen::cpu
