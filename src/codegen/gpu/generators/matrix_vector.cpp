#include "codegen/gpu/generators/matrix_vector.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::Opcode;
using loop::Scalar;
using loop::Variable;

constexpr int64_t kLeastParameter = 9;
// A thread's sum of floats starts again after so many terms.
constexpr int64_t kLongestSum = 512;

// Many threads keep many loads in flight. A taller tile does so with its registers instead.
int resident_blocks(const MatrixVector& op, const MatrixVectorTiling& tiling) {
  return op.tile_rows == 1 ? Team::kResidentThreads / (tiling.teams * tiling.team.threads()) : 1;
}

class MatrixVectorGenerator {
 public:
  MatrixVectorGenerator(const Fusion& fusion, const MatrixVector& op,
                        const MatrixVectorTiling& tiling, int partial_sums, const Gpu& gpu)
      : fusion_(fusion),
        op_(op),
        tiling_(tiling),
        team_(tiling.team),
        partial_sums_(partial_sums),
        column_axis_(static_cast<int>(fusion.extents.size()) - 1),
        depth_axis_(column_axis_ + 1),
        columns_(fusion.extents.back()),
        rows_(op.most_rows == 1 ? Dim(1) : min(extent_of(fusion, op.rows), op.most_rows)),
        row_tiles_(op.most_rows <= op.tile_rows ? Dim(1) : ceil_divide(rows_, Dim(op.tile_rows))),
        column_panels_(ceil_divide(columns_, Dim(tiling.width()))),
        panels_(extent_of(fusion, op.batch) * column_panels_ * row_tiles_),
        chunks_(op.depth / tiling.chunk),
        scalar_(register_scalar(op.dtype)),
        size_(element_bytes(op.dtype)),
        panel_type_(index_type(panels_ * tiling.width())),
        depth_type_(index_type(op.depth)),
        results_(tiling.teams * op.tile_rows * tiling.width()),
        b_(gpu, ceil_divide(panels_, Dim(tiling.teams)) * tiling.splits,
           tiling.teams * team_.threads(), resident_blocks(op, tiling)) {}

  GeneratedKernel generate() {
    b_.take_as_parameters(kLeastParameter);
    const Expr block = convert(b_.block(), panel_type_);
    const Expr splits = b_.index_as(panel_type_, tiling_.splits);
    tile_ = quotient(block, splits);
    split_ = block - (tile_ * splits);
    shared_ = b_.reserve_shared(size_ * team_.warps() * results_);

    share_sums(sum_own_part());
    barrier(b_);
    if (tiling_.splits == 1) {
      for_each_result([&](Expr result) { finish(result, sum_of_block(result)); });
    } else {
      finish_with_other_blocks(convert(splits, Scalar::I32));
    }
    return b_.finish(fmt::format("{}matrix-vector {}x{}", op_.quantised ? "quantised-" : "",
                                 op_.tile_rows, tiling_.width()),
                     product(fusion_.extents) * op_.depth * 2);
  }

 private:
  struct Panel {
    Expr exists;
    Coordinate batch;
    Expr first_row;
    Expr first_column;
  };

  // Where a thread reads. What lies beyond an edge reads the last row or column again.
  struct Sources {
    std::vector<Expr> rows;
    std::vector<Expr> columns;  // For each load: a pointer, or a quantised column's number.
  };

  // A chunk of the right operand, for each of the thread's columns.
  struct Chunk {
    Expr step;
    std::vector<Expr> plain;
    std::vector<QuantisedRun> quantised;
  };

  using Sums = std::vector<Expr>;  // By row, then by column.

  Expr in_panels(Dim size) { return b_.index_as(panel_type_, size); }

  Panel panel_of(Expr team) {
    const Expr number = (tile_ * tiling_.teams) + convert(team, panel_type_);
    const Expr clamped = min(number, in_panels(panels_) - 1);
    const Expr row_tiles = in_panels(max(row_tiles_, 1));
    const Expr rest = quotient(clamped, row_tiles);
    const Expr column_panels = in_panels(max(column_panels_, 1));
    const Expr batch = op_.batch.empty() ? like(rest, 0) : quotient(rest, column_panels);
    return {number < in_panels(panels_),
            {op_.batch, batch},
            convert(clamped - (rest * row_tiles), Scalar::I32) * op_.tile_rows,
            (rest - (batch * column_panels)) * tiling_.width()};
  }

  // Within the panel.
  Expr own_column(int column) {
    const Expr position = team_.position(b_);
    return tiling_.along_depth ? position + (column * team_.across)
                               : (position * tiling_.columns) + column;
  }

  Expr moved(Expr pointer, const StridedOperand& operand, const Coordinate& coordinate) const {
    return advance(pointer, offset_of(coordinate, fusion_.extents, operand.strides),
                   element_bytes(operand.dtype));
  }

  Sources find_sources() {
    const Panel panel = panel_of(team_.number(b_));
    Sources sources;
    const Expr left = moved(b_.buffer(op_.left.buffer), op_.left, panel.batch);
    for (int row = 0; row < op_.tile_rows; ++row) {
      const Expr number = min(panel.first_row + row, b_.index_as(Scalar::I32, rows_) - 1);
      sources.rows.push_back(moved(left, op_.left, {op_.rows, number}));
    }
    const int lanes = tiling_.along_depth ? 1 : tiling_.columns;
    for (int column = 0; column < tiling_.columns; column += lanes) {
      const Expr number = min(panel.first_column + convert(own_column(column), panel_type_),
                              in_panels(columns_) - lanes);
      sources.columns.push_back(
          op_.quantised ? number
                        : op_.right.step(moved(b_.buffer(op_.right.buffer), op_.right, panel.batch),
                                         column_axis_, number));
    }
    return sources;
  }

  Chunk load_chunk(const Sources& sources, Expr number) const {
    Chunk chunk = {number * tiling_.chunk};
    for (const Expr column : sources.columns) {
      if (op_.quantised) {
        chunk.quantised.push_back(load_run(*op_.quantised, column, chunk.step, tiling_.chunk));
        continue;
      }
      const Expr pointer = op_.right.step(column, depth_axis_, chunk.step);
      chunk.plain.push_back(tiling_.along_depth
                                ? op_.right.load(pointer, depth_axis_, tiling_.chunk)
                                : op_.right.load(pointer, column_axis_, tiling_.columns));
    }
    return chunk;
  }

  // One instruction multiplies four bytes by four.
  bool uses_dot() const {
    return element_bytes(op_.left.dtype) == 1 && op_.right.dtype == DType::I8 &&
           tiling_.chunk % 4 == 0;
  }

  // Weights that are not rounded need their scale only once for each chunk.
  bool scales_sums() const {
    return op_.quantised && op_.compute != ComputeType::Tf32 && op_.compute != ComputeType::F16 &&
           op_.compute != ComputeType::Bf16;
  }

  Expr factor(Expr loaded, int lane, DType stored) const {
    if (uses_dot()) return extract(bitcast(loaded, Scalar::I32), lane / 4);
    return as_factor(extract(loaded, lane), stored, op_.dtype, op_.compute);
  }

  Expr right_factor(const Chunk& chunk, int column, int step) const {
    if (!op_.quantised)
      return tiling_.along_depth ? factor(chunk.plain[column], step, op_.right.dtype)
                                 : factor(chunk.plain.front(), column, op_.right.dtype);
    const QuantisedRun& run = chunk.quantised[column];
    const Expr value = unscaled_value(*op_.quantised, run, step);
    return scales_sums() ? value : factor(value * run.scale, 0, DType::F32);
  }

  Sums add_products(const Sources& sources, const Chunk& chunk, const Sums& earlier) {
    const Opcode bytes =
        op_.left.dtype == DType::U8 ? Opcode::DotMixedBytes : Opcode::DotSignedBytes;
    const Opcode opcode = uses_dot() ? bytes : Opcode::MultiplyAdd;
    const auto lanes = static_cast<int>(
        std::min<int64_t>(tiling_.chunk, runtime::kGpuAlignment / element_bytes(op_.left.dtype)));
    Sums sums = scales_sums() ? Sums(earlier.size(), zero()) : earlier;
    for (int first = 0; first < tiling_.chunk; first += lanes) {
      for (int row = 0; row < op_.tile_rows; ++row) {
        const Expr start = op_.left.step(sources.rows[row], depth_axis_, chunk.step);
        const Expr left =
            op_.left.load(op_.left.step(start, depth_axis_, b_.i32(first)), depth_axis_, lanes);
        for (int lane = 0; lane < lanes; lane += uses_dot() ? 4 : 1) {
          for (int column = 0; column < tiling_.columns; ++column) {
            Expr& sum = sums[(row * tiling_.columns) + column];
            sum = dot(opcode, factor(left, lane, op_.left.dtype),
                      right_factor(chunk, column, first + lane), sum);
          }
        }
      }
    }
    for (size_t i = 0; scales_sums() && i < sums.size(); ++i)
      sums[i] = multiply_add(sums[i], chunk.quantised[i % tiling_.columns].scale, earlier[i]);
    return sums;
  }

  Expr zero() { return b_.number({scalar_}, 0); }

  // The sums that `add` leaves, which it gets for every `step` from `begin` to `end`.
  Sums accumulate(Expr begin, Expr end, int64_t step, const std::function<Sums(Expr, Sums)>& add) {
    std::vector<Variable> variables;
    for (int i = 0; i < op_.tile_rows * tiling_.columns; ++i) variables.emplace_back(zero());
    const auto current = [&] {
      Sums sums;
      for (const Variable& variable : variables) sums.push_back(variable.get());
      return sums;
    };
    b_.loop(begin, end, step, [&](Expr counter) {
      const Sums sums = add(counter, current());
      for (size_t i = 0; i < sums.size(); ++i) variables[i].set(sums[i]);
    });
    return current();
  }

  int64_t chunks_of_round() const { return int64_t{team_.members} * tiling_.turns; }

  Sums sum_chunks(const Sources& sources, Expr begin, Expr end) {
    return accumulate(begin, end, chunks_of_round(), [&](Expr first, Sums sums) {
      // A turn past the end reads the first again, and is dropped.
      const auto is_inside = [&](int turn) { return first + (turn * team_.members) < end; };
      std::vector<Chunk> chunks = {load_chunk(sources, first)};
      for (int turn = 1; turn < tiling_.turns; ++turn)
        chunks.push_back(
            load_chunk(sources, select(is_inside(turn), first + (turn * team_.members), first)));
      sums = add_products(sources, chunks.front(), sums);
      for (int turn = 1; turn < tiling_.turns; ++turn) {
        const Sums more = add_products(sources, chunks[turn], sums);
        for (size_t i = 0; i < sums.size(); ++i)
          sums[i] = select(is_inside(turn), more[i], sums[i]);
      }
      return sums;
    });
  }

  Sums sum_own_part() {
    const Sources sources = find_sources();
    Expr begin = convert(team_.member(b_), depth_type_);
    Expr end = b_.index_as(depth_type_, chunks_);
    const Dim rounds = ceil_divide(ceil_divide(chunks_, Dim(chunks_of_round())), tiling_.splits);
    if (tiling_.splits != 1) {
      const Expr share = b_.index_as(depth_type_, rounds * chunks_of_round());
      const Expr start = convert(split_, depth_type_) * share;
      begin = start + begin;
      end = min(start + share, end);
    }
    const int64_t longest = kLongestSum / tiling_.turns / tiling_.chunk;
    if (!is_float(op_.dtype) || rounds.range().max <= longest)
      return sum_chunks(sources, begin, end);
    const int64_t stretch = longest * chunks_of_round();
    return accumulate(begin, end, stretch, [&](Expr first, Sums sums) {
      const Sums more = sum_chunks(sources, first, min(first + stretch, end));
      for (size_t i = 0; i < sums.size(); ++i) sums[i] = sums[i] + more[i];
      return sums;
    });
  }

  // Leaves them in shared memory, as [warp of its team][team][row][column].
  void share_sums(Sums sums) {
    for (Expr& sum : sums) sum = team_.combine_in_warp(sum, [](Expr a, Expr b) { return a + b; });
    b_.when(team_.leads_warp(b_), [&] {
      const Expr first =
          (team_.warp(b_) * results_) + (team_.number(b_) * (op_.tile_rows * tiling_.width()));
      const int lanes = tiling_.along_depth ? 1 : tiling_.columns;
      for (int i = 0; i < std::ssize(sums); i += lanes) {
        Expr vector = b_.number({scalar_, lanes}, 0);
        for (int lane = 0; lane < lanes; ++lane) vector = insert(vector, lane, sums[i + lane]);
        const Expr place =
            own_column(i % tiling_.columns) + (i / tiling_.columns * tiling_.width());
        b_.store(advance(shared_, first + place, size_), vector);
      }
    });
  }

  void for_each_result(const std::function<void(Expr)>& body) {
    if (results_ > b_.threads()) return b_.loop(b_.thread(), b_.i32(results_), b_.threads(), body);
    b_.when(b_.thread() < results_, [&] { body(b_.thread()); });
  }

  Expr sum_of_block(Expr result) {
    Expr sum = b_.load({scalar_}, advance(shared_, result, size_));
    for (int warp = 1; warp < team_.warps(); ++warp)
      sum = sum + b_.load({scalar_}, advance(shared_, result + (warp * results_), size_));
    return sum;
  }

  // The parts are added in their own order, whichever block comes last.
  void finish_with_other_blocks(Expr splits) {
    const Expr tile = convert(tile_, Scalar::I32);
    const auto part = [&](Expr split, Expr result) {
      return advance(b_.buffer(partial_sums_), (((tile * splits) + split) * results_) + result,
                     size_);
    };
    const Expr is_shared = 1 < splits;
    const Expr finishes = only_where(is_shared, b_.integer({Scalar::Bit}, 1), [&] {
      for_each_result([&](Expr result) {
        b_.store(part(convert(split_, Scalar::I32), result), sum_of_block(result));
      });
      return b_.is_last_to_arrive(tile, splits);
    });
    b_.when(finishes, [&] {
      for_each_result([&](Expr result) {
        const Variable sum(zero());
        const auto add_part = [&](Expr split) {
          sum.set(sum.get() + b_.load({scalar_}, part(split, result)));
        };
        b_.when(
            is_shared, [&] { b_.loop(splits, add_part); }, [&] { sum.set(sum_of_block(result)); });
        finish(result, sum.get());
      });
    });
  }

  void finish(Expr result, Expr sum) {
    const Expr line = quotient(result, tiling_.width());
    const Expr team = quotient(line, op_.tile_rows);
    const Panel panel = panel_of(team);
    const Expr row = panel.first_row + (line - (team * op_.tile_rows));
    const Expr column = panel.first_column + convert(result & (tiling_.width() - 1), panel_type_);
    const Expr is_inside = (row < b_.index_as(Scalar::I32, rows_)) & (column < in_panels(columns_));
    b_.when(panel.exists & is_inside, [&] {
      Point point(fusion_, {panel.batch, {op_.rows, row}, {{column_axis_}, column}}, Lanes());
      point.define_anchor(sum);
      point.store_all();
    });
  }

  const Fusion& fusion_;
  const MatrixVector& op_;
  const MatrixVectorTiling& tiling_;
  const Team& team_;
  int partial_sums_;
  int column_axis_;
  int depth_axis_;
  Dim columns_;
  Dim rows_;
  Dim row_tiles_;
  Dim column_panels_;
  Dim panels_;  // One for each team.
  Dim chunks_;
  Scalar scalar_;
  int64_t size_;
  Scalar panel_type_;
  Scalar depth_type_;
  int results_;  // Of a block.
  KernelBuilder b_;
  Expr tile_;  // The same in the blocks that share a depth.
  Expr split_;
  Expr shared_;
};

}  // namespace

GeneratedKernel generate_matrix_vector(const Fusion& fusion, const MatrixVector& op,
                                       const MatrixVectorTiling& tiling, int partial_sums,
                                       const Gpu& gpu) {
  return MatrixVectorGenerator(fusion, op, tiling, partial_sums, gpu).generate();
}

}  // namespace onnxc::codegen::gpu
