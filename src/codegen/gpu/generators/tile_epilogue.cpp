#include "codegen/gpu/generators/tile_epilogue.h"

#include <algorithm>
#include <bit>
#include <map>

#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"
#include "codegen/gpu/generators/map.h"
#include "codegen/gpu/generators/operands.h"
#include "codegen/gpu/generators/warp_product.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::Scalar;

constexpr int kRowsInFlight = 4;

bool loads_for_each_row(const Term& term, const Axes& rows) {
  const auto moves = [&](int axis) { return term.access.strides[axis] != 0; };
  return term.kind == Term::Kind::Load &&
         (!term.access.indexed.empty() || std::ranges::any_of(rows, moves));
}

// Whether it is a scale or an offset, whose value no operation would take advantage of.
bool is_plain_number(const Fusion& fusion, TermId id) {
  const Term& term = fusion.terms[id];
  if (term.kind != Term::Kind::Literal || (term.dtype != DType::F32 && term.dtype != DType::I32))
    return false;
  return std::ranges::all_of(fusion.terms, [&](const Term& user) {
    if (std::ranges::count(user.operands, id) == 0) return true;
    const auto* binary = std::get_if<Binary>(&user.operation);
    return binary != nullptr && (binary->op == BinaryOp::Add || binary->op == BinaryOp::Subtract ||
                                 binary->op == BinaryOp::Multiply ||
                                 (binary->op == BinaryOp::Divide && term.dtype == DType::F32));
  });
}

Expr as_parameter(KernelBuilder& b, const Term& literal) {
  if (literal.dtype == DType::I32)
    return b.parameter_as(Scalar::I32, literal.literal.to_integers().front());
  const auto bits = std::bit_cast<int32_t>(static_cast<float>(literal.literal.to_floats().front()));
  return bitcast(b.parameter_as(Scalar::I32, bits), Scalar::F32);
}

}  // namespace

void finish_tile(KernelBuilder& b, const Fusion& fusion, const Contraction& op,
                 const Tiling& tiling, const TilePlace& place, Expr sums) {
  const ContractionSizes sizes(fusion, op);
  const Axes column_axis = {static_cast<int>(fusion.extents.size()) - 1};
  const int lanes = dividing_lanes(sizes.columns, vector_lanes(fusion, column_axis));
  const int across = tiling.columns / lanes;
  const int down = b.threads() / across;
  const bool loads = std::ranges::any_of(
      fusion.terms, [&](const Term& term) { return loads_for_each_row(term, op.rows); });
  const int in_flight = has_long_chain(fusion) ? kRowsInFlight / 2 : kRowsInFlight;
  const int turns = loads ? std::min(in_flight, tiling.rows / down) : 1;

  const Scalar row_type = place.first_row.scalar();
  const Scalar column_type = place.first_column.scalar();
  const Expr rows = convert(
      min(b.parameter_as(row_type, sizes.rows) - place.first_row, tiling.rows), Scalar::I32);
  const Expr columns = b.parameter_as(column_type, sizes.columns);
  const Expr in_tile = (b.thread() & (across - 1)) * lanes;
  const Expr in_group = place.first_column + convert(in_tile, column_type);
  const Expr column =
      op.groups == 1 ? in_group : (convert(place.matrix, column_type) * columns) + in_group;
  const auto point_at = [&](Expr row) {
    return Point(fusion,
                 {{op.batch, place.matrix},
                  {op.rows, place.first_row + convert(row, row_type)},
                  {column_axis, column}},
                 {lanes});
  };

  b.when(in_group < columns, [&] {
    // Numbers are parameters, so that quantised layers share their kernels too.
    std::map<TermId, Expr> for_all_rows;
    Point first = point_at(b.i32(0));
    for (TermId id = 0; id < std::ssize(fusion.terms); ++id) {
      const Term& term = fusion.terms[id];
      if (is_plain_number(fusion, id)) for_all_rows[id] = as_parameter(b, term);
      if (term.kind == Term::Kind::Load && !loads_for_each_row(term, op.rows))
        for_all_rows[id] = first.value(id);
    }
    b.loop(quotient(b.thread(), across), rows, int64_t{down} * turns, [&](Expr top) {
      // All loads come before the first store, so that they overlap. A turn past the end reads
      // the first one's row again.
      std::vector<Point> points;
      for (int turn = 0; turn < turns; ++turn) {
        const Expr next = top + (turn * down);
        const Expr row = turn == 0 ? top : select(next < rows, next, top);
        Point& point = points.emplace_back(point_at(row));
        for (const auto& [id, value] : for_all_rows) point.define(id, value);
        const Expr sum =
            advance(sums, (row * sums_pitch(tiling)) + in_tile, element_bytes(op.dtype));
        point.define_anchor(b.load({register_scalar(op.dtype), lanes}, sum));
        for (TermId id = 0; id < std::ssize(fusion.terms); ++id)
          if (fusion.terms[id].kind == Term::Kind::Load) point.value(id);
      }
      points.front().store_all();
      for (int turn = 1; turn < turns; ++turn)
        b.when(top + (turn * down) < rows, [&] { points[turn].store_all(); });
    });
  });
}

}  // namespace onnxc::codegen::gpu
