#include "codegen/fusion/turn.h"

#include <algorithm>

namespace onnxc::codegen {
namespace {

constexpr int64_t kShortestSide = 8;

}  // namespace

std::optional<Turn> find_turn(const Fusion& fusion, bool (*can_turn)(DType)) {
  auto [outer, columns] = split_inner_run(fusion, kept_axes(fusion));
  if (outer.empty()) return std::nullopt;
  Turn turn = {.columns = columns};
  for (TermId id = 0; id < std::ssize(fusion.terms); ++id) {
    const Term& term = fusion.terms[id];
    if (term.kind != Term::Kind::Load || !term.access.indexed.empty() || !can_turn(term.dtype) ||
        term.access.strides[columns.back()] == 0)
      continue;
    const auto unit = std::find_if(outer.begin(), outer.end(),
                                   [&](int axis) { return term.access.strides[axis] == 1; });
    if (unit == outer.end() || (!turn.turned.empty() && *unit != outer.back())) continue;
    std::rotate(unit, unit + 1, outer.end());
    turn.turned.push_back(id);
  }
  const SplitAxes rest = split_inner_run(fusion, outer);
  turn.outer = rest.outer;
  turn.rows = rest.inner;
  const auto is_long = [&](const Axes& axes) {
    return extent_of(fusion, axes).range().max >= kShortestSide;
  };
  if (turn.turned.empty() || !is_long(turn.rows) || !is_long(turn.columns)) return std::nullopt;
  return turn;
}

}  // namespace onnxc::codegen
