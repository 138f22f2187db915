#include "codegen/cpu/generators/winograd.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <optional>

#include "base/support/checked.h"
#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/cpu/generators/micro_kernel.h"
#include "codegen/cpu/generators/winograd_range.h"
#include "codegen/cpu/generators/winograd_transforms.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using Counters = std::vector<Expr>;  // One for each spatial axis.

constexpr int64_t kSize = sizeof(float);
constexpr int64_t kLine = runtime::kBufferAlignment / kSize;
// In a block. With fewer tiles the filters stream too fast, and with more the planes leave the
// cache.
constexpr int64_t kFewestTiles = 24;
constexpr int64_t kMaxTiles = 48;
constexpr int64_t kColumnsPerSweep = 64;
constexpr loop::Type kFlag = {loop::Scalar::I8};

// Planes this far apart fall into different sets of the cache.
int64_t in_odd_lines(int64_t elements) { return (ceil_divide(elements, kLine) | 1) * kLine; }

Shape tile_grid(const Fusion& fusion, const WinogradConvolution& op) {
  Shape grid = {fusion.extents.front()};
  for (size_t axis = 0; axis < op.tile.size(); ++axis)
    grid.push_back(tiles_along(op.tile[axis], fusion.extents[axis + 1], op.window.dilations[axis]));
  return grid;
}

uint32_t result_scale(const WinogradTile& tile) {
  uint32_t scale = 1;
  for (const WinogradAxis& axis : tile) scale *= integer_scale(axis.points());
  return scale;
}

// Of a multiple that may have wrapped. An odd divisor has an inverse modulo 2^32, of which each
// step of Newton's method doubles the right bits.
Expr exact_quotient(Expr multiple, uint32_t divisor) {
  const int twos = std::countr_zero(divisor);
  const uint32_t odd = divisor >> twos;
  uint32_t inverse = odd;
  while (inverse * odd != 1) inverse *= 2 - (inverse * odd);
  return (multiple * inverse) >> twos;
}

// What the micro-kernel sees of one plane.
Contraction plane_matmul(DType dtype, int64_t depth, int64_t row_stride) {
  return {.dtype = dtype,
          .multiply_add = is_float(dtype) ? loop::Opcode::MultiplyAdd : loop::Opcode::DotPairs,
          .rows = {0},
          .left = {.strides = {row_stride, 0}},
          .depth = {depth, 1},
          .packed = true};
}

// The convolution itself, as the micro-kernel sees it. Its rows start in the padding.
Contraction direct_convolution(const WinogradConvolution& op) {
  Contraction direct = {.rows = {0},
                        .left = {.strides = {op.input.strides.front()}},
                        .depth = {op.channels, 1},
                        .packed = true};
  for (int axis = 0; axis < std::ssize(op.tile); ++axis) {
    const Dim stride = op.input.strides[axis + 1];
    const int64_t dilation = op.window.dilations[axis];
    direct.rows.push_back(axis + 1);
    direct.left.strides.push_back(stride);
    direct.taps.push_back(
        {op.window.sizes[axis], stride * dilation, 0,
         TapBound{axis + 1, 1, dilation, op.window.before[axis], op.input_spatial[axis]}});
  }
  direct.left.strides.emplace_back(0);
  return direct;
}

// A task is one panel of filters for one block of tiles:
//
//   for each block in the call's tasks
//     transform its inputs, and note which tiles are too wide in range
//     for each sweep of panels
//       for each plane, each panel of the sweep, and each register tile: multiply
//       transform the products, or sum such a tile directly, and finish the results
//
// Transforms run along one axis at a time, in place.
class WinogradGenerator {
 public:
  WinogradGenerator(const Fusion& fusion, const WinogradConvolution& op, const Tiling& tiling)
      : fusion_(fusion),
        op_(op),
        tiling_(tiling),
        rank_(static_cast<int>(op.tile.size())),
        vector_{memory_scalar(op.dtype), tiling.lanes},
        input_size_(is_float(op.dtype) ? kSize : 2 * element_bytes(op.operand)),
        planes_(plane_count(op.tile)),
        depth_(piece_count(op.tile) * op.channels),
        grid_(tile_grid(fusion, op)),
        tiles_(product(grid_)),
        blocks_(ceil_divide(tiles_, Dim(tiling.tiles_per_block * tiling.rows))),
        tiles_per_block_(ceil_divide(tiles_, max(blocks_, 1))),
        columns_(fusion.extents.back()),
        panels_(ceil_divide(columns_, Dim(tiling.width()))) {}

  GeneratedKernel generate() {
    const int64_t padded_channels = round_up(op_.channels, tiling_.lanes);
    inputs_ = reserve_planes(depth_ - op_.channels + padded_channels);
    products_ = reserve_planes(tiling_.panels_per_sweep * tiling_.width());
    zeros_ = b_.reserve_scratch(padded_channels * kSize);
    if (is_float(op_.dtype)) {
      range_.emplace(b_, op_);
      too_wide_ = b_.reserve_scratch(tiling_.tiles_per_block * tiling_.rows);
    }
    for_each_column(b_.index(padded_channels),
                    [&](Expr k) { b_.store(advance(zeros_, k, kSize), b_.number(vector_, 0)); });
    b_.for_each_stretch(panels_, kMaxExtent,
                        [&](Expr block, Expr first, Expr end) { emit_block(block, first, end); });
    std::string name = is_float(op_.dtype) ? "winograd " : "int-winograd ";
    for (const WinogradAxis& axis : op_.tile) name += fmt::format("{}x", axis.outputs);
    name.pop_back();
    return b_.finish(name, blocks_ * panels_,
                     tiles_ * columns_ * (planes_ * depth_ * (is_float(op_.dtype) ? 2 : 4)));
  }

 private:
  // [plane][tile][column] in scratch.
  struct Planes {
    Expr start;
    int64_t row_stride = 0;
    int64_t plane_stride = 0;

    Expr row(Expr tile) const { return advance(start, tile * row_stride, kSize); }
  };

  struct Tile {
    Expr batch;
    Counters first;  // Its first result's position.
  };

  Planes reserve_planes(int64_t columns) {
    const int64_t row_stride = round_up(columns, kLine);
    const int64_t plane_stride = in_odd_lines(row_stride * tiling_.tiles_per_block * tiling_.rows);
    return {b_.reserve_scratch(planes_ * plane_stride * kSize), row_stride, plane_stride};
  }

  void emit_block(Expr block, Expr first_panel, Expr end_panel) {
    const Expr first_tile = block * b_.index(tiles_per_block_);
    const Expr count = blocks_ * tiles_per_block_ == tiles_
                           ? b_.index(tiles_per_block_)
                           : min(b_.index(tiles_per_block_), b_.index(tiles_) - first_tile);
    b_.unless_prepared(block, [&] {
      b_.loop(count, [&](Expr i) {
        const Tile tile = tile_at(first_tile + i);
        const loop::Variable largest(b_.number(vector_, 0));
        transform_inputs(tile, inputs_.row(i), largest);
        if (!range_) return;
        const Expr is_too_wide = range_->is_too_wide(results_of(tile), largest.get());
        b_.store(advance(too_wide_, i, 1),
                 select(is_too_wide, b_.integer(kFlag, 1), b_.integer(kFlag, 0)));
      });
    });
    b_.loop(first_panel, end_panel, tiling_.panels_per_sweep, [&](Expr first) {
      const Expr end = min(first + tiling_.panels_per_sweep, end_panel);
      multiply(count, first, end);
      b_.loop(count, [&](Expr i) {
        const Tile tile = tile_at(first_tile + i);
        const Expr row = products_.row(i);
        const Expr is_direct = range_ ? is_not_equal(b_.load(kFlag, advance(too_wide_, i, 1)), 0)
                                      : b_.integer({loop::Scalar::Bit}, 0);
        b_.when(
            is_direct, [&] { sum_directly(tile, row, first, end); },
            [&] { transform_outer_products(tile, row, (end - first) * tiling_.width()); });
        finish_lines(tile, row, first * tiling_.width(), end * tiling_.width(), is_direct);
      });
    });
  }

  Tile tile_at(Expr number) {
    Tile tile = {number, Counters(rank_)};
    for (int axis = rank_; axis-- > 0;) {
      const Expr extent = b_.index(max(grid_[axis + 1], 1));
      const Expr along = remainder(tile.batch, extent);
      const Expr dilation = b_.index(op_.window.dilations[axis]);
      tile.first[axis] = (quotient(along, dilation) * dilation * op_.tile[axis].outputs) +
                         remainder(along, dilation);
      tile.batch = quotient(tile.batch, extent);
    }
    return tile;
  }

  void nest(const Counters& counts, const std::function<void(const Counters&)>& body,
            Counters outer = {}) {
    if (outer.size() == counts.size()) return body(outer);
    b_.loop(counts[outer.size()], [&](Expr counter) {
      Counters inner = outer;
      inner.push_back(counter);
      nest(counts, body, std::move(inner));
    });
  }

  void for_each_column(Expr count, const std::function<void(Expr)>& body) {
    b_.loop(b_.index(0), count, tiling_.lanes, body);
  }

  // How many lines of points along `axis` there are, along each axis.
  Counters lines_along(int axis) {
    Counters counts;
    for (int other = 0; other < rank_; ++other)
      counts.push_back(b_.index(other == axis ? 1 : op_.tile[other].points()));
    return counts;
  }

  // The places of one line's points in a column of a tile's row.
  std::vector<Expr> line_at(const Planes& planes, Expr row, const Counters& line, int axis,
                            Expr column) {
    int64_t stride = planes.plane_stride;
    int64_t step = 0;
    for (int other = rank_; other-- > 0; stride *= op_.tile[other].points()) {
      row = advance(row, line[other] * stride, kSize);
      if (other == axis) step = stride;
    }
    std::vector<Expr> places(op_.tile[axis].points());
    for (int64_t i = 0; i < std::ssize(places); ++i)
      places[i] = advance(advance(row, column, kSize), i * step * kSize);
    return places;
  }

  std::vector<Expr> load_all(std::vector<Expr> places) {
    for (Expr& place : places) place = b_.load(vector_, place);
    return places;
  }

  void store_all(const std::vector<Expr>& places, const std::vector<Expr>& values) {
    for (size_t i = 0; i < values.size(); ++i) b_.store(places[i], values[i]);
  }

  std::vector<Expr> transform_line(std::vector<Expr> inputs) const {
    if (!is_float(op_.dtype))
      for (Expr& pairs : inputs) pairs = bitcast(pairs, loop::Scalar::I16);
    return emit_input_transform(inputs);
  }

  // The pixels of one line along the last axis, or zeros.
  std::vector<Expr> input_line(const Tile& tile, const Counters& piece, const Counters& line) {
    Expr start = advance(b_.buffer(op_.input.buffer),
                         tile.batch * b_.index(op_.input.strides.front()), input_size_);
    Expr inside = b_.integer({loop::Scalar::Bit}, 1);
    std::vector<Expr> pixels;
    for (int axis = 0; axis < rank_; ++axis) {
      const int64_t dilation = op_.window.dilations[axis];
      const Expr extent = b_.index(op_.input_spatial[axis]);
      const Expr stride = b_.index(op_.input.strides[axis + 1]);
      const Expr position = tile.first[axis] - b_.index(op_.window.before[axis]) +
                            (((piece[axis] * op_.tile[axis].taps) + line[axis]) * dilation);
      start = advance(start, position * stride, input_size_);
      if (axis + 1 < rank_) {
        inside = inside & is_within(position, extent);
        continue;
      }
      const Expr limit = select(inside, extent, b_.index(0));
      for (int64_t i = 0; i < op_.tile[axis].points(); ++i)
        pixels.push_back(select(is_within(position + (i * dilation), limit),
                                advance(start, stride * (i * dilation), input_size_), zeros_));
    }
    return pixels;
  }

  Expr load_input(Expr pointer, const Lanes& lanes) {
    if (input_size_ == kSize) return b_.load(vector_, pointer, lanes.mask());
    return emit_cast(b_.load({loop::Scalar::I8, 2 * tiling_.lanes}, pointer), op_.operand,
                     DType::I16);
  }

  // Transforms the pixels along the last axis, and takes their magnitudes on the way.
  void read_line(const std::vector<Expr>& pixels, Expr piece, Expr row, const Counters& line,
                 const loop::Variable& largest) {
    std::vector<loop::Variable> magnitudes;
    for (size_t i = 0; range_ && i < pixels.size(); ++i)
      magnitudes.emplace_back(b_.number(vector_, 0));
    const Expr weights = advance(b_.buffer(op_.filters), op_.channel_weights_offset);
    for_each_vector(
        b_.index(0), b_.index(op_.channels), op_.channels, tiling_.lanes,
        [&](Expr channel, Lanes lanes) {
          std::vector<Expr> values = pixels;
          for (Expr& value : values)
            value = load_input(advance(value, channel, input_size_), lanes);
          if (range_) {
            const Expr weight = b_.load(vector_, advance(weights, channel, kSize));
            Expr peak = abs(values.front());
            for (size_t i = 0; i < values.size(); ++i) {
              magnitudes[i].set(multiply_add(abs(values[i]), weight, magnitudes[i].get()));
              if (i > 0) peak = max(peak, abs(values[i]));
            }
            largest.set(max(largest.get(), peak * weight));
          }
          store_all(line_at(inputs_, row, line, rank_ - 1, channel), transform_line(values));
        });
    if (!range_) return;
    Expr number = b_.index(0);
    for (int axis = 0; axis + 1 < rank_; ++axis)
      number = (number * op_.tile[axis].points()) + line[axis];
    std::vector<Expr> sums;
    sums.reserve(magnitudes.size());
    for (const loop::Variable& magnitude : magnitudes) sums.push_back(magnitude.get());
    range_->add_line(piece, number, sums);
  }

  void transform_inputs(const Tile& tile, Expr row, const loop::Variable& largest) {
    const int last = rank_ - 1;
    Counters pieces;
    for (const WinogradAxis& axis : op_.tile) pieces.push_back(b_.index(axis.pieces));
    nest(pieces, [&](const Counters& piece) {
      Expr number = b_.index(0);
      for (int axis = 0; axis < rank_; ++axis) number = (number * pieces[axis]) + piece[axis];
      // A piece's last vector may run into the next piece, which is written after it.
      const Expr piece_row = advance(row, number * op_.channels, kSize);
      nest(lines_along(last), [&](const Counters& line) {
        read_line(input_line(tile, piece, line), number, piece_row, line, largest);
      });
    });
    for (int axis = 0; axis < last; ++axis) {
      if (op_.tile[axis].points() == 1) continue;
      nest(lines_along(axis), [&](const Counters& line) {
        for_each_column(b_.index(depth_), [&](Expr k) {
          const std::vector<Expr> places = line_at(inputs_, row, line, axis, k);
          store_all(places, transform_line(load_all(places)));
        });
      });
    }
  }

  // Register tiles are of full height or one less. The last may compute rows that nothing reads.
  void multiply(Expr count, Expr first_panel, Expr end_panel) {
    const int64_t panel_bytes = depth_ * tiling_.width() * kSize;
    const auto filters = [&](Expr panel, Expr plane) {
      return advance(b_.buffer(op_.filters), (panel * planes_) + plane, panel_bytes);
    };
    const int rows = tiling_.rows;
    const Expr register_tiles = quotient(count + (rows - 1), rows);
    const Expr tall = max(count - (register_tiles * (rows - 1)), 0);
    const Expr step = b_.index(ceil_divide(Dim(tiling_.width() * kSize),
                                           max(ceil_divide(tiles_per_block_, Dim(rows)), 1)));
    b_.loop(b_.index(planes_), [&](Expr plane) {
      b_.loop(first_panel, end_panel, 1, [&](Expr panel) {
        const Expr next_sweep = select(end_panel < b_.index(panels_), end_panel, b_.index(0));
        const Expr next_plane = select(plane + 1 < planes_, filters(first_panel, plane + 1),
                                       filters(next_sweep, b_.index(0)));
        const Expr next = select(panel + 1 < end_panel, filters(panel + 1, plane), next_plane);
        const Expr left = advance(inputs_.start, plane * inputs_.plane_stride, kSize);
        const Expr sums = advance(
            products_.start,
            (plane * products_.plane_stride) + ((panel - first_panel) * tiling_.width()), kSize);
        const auto emit = [&](Expr number, Expr first_row, int height) {
          multiply_rows({.left = advance(left, first_row * inputs_.row_stride, kSize),
                         .panel = filters(panel, plane),
                         .depth = b_.index(depth_),
                         .prefetch = advance(next, number * step * depth_, 1),
                         .prefetch_step = step,
                         .usual_prefetch_step = tiling_.width() * kSize / tiling_.fewest_tiles},
                        height, advance(sums, first_row * products_.row_stride, kSize));
        };
        b_.loop(tall, [&](Expr i) { emit(i, i * rows, rows); });
        if (rows > 1)
          b_.loop(tall, register_tiles, 1,
                  [&](Expr i) { emit(i, (i * (rows - 1)) + tall, rows - 1); });
      });
    });
  }

  void multiply_rows(TileOperands operands, int height, Expr to) {
    for (int row = 0; row < height; ++row) operands.rows.push_back(b_.index(row));
    const std::vector<Expr> sums =
        emit_sums({.extents = {height, tiling_.width()}},
                  plane_matmul(op_.dtype, depth_, inputs_.row_stride), tiling_, operands);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      const int64_t place =
          (i / tiling_.vectors * products_.row_stride) + (i % tiling_.vectors * tiling_.lanes);
      b_.store(advance(to, place * kSize), sums[i]);
    }
  }

  Expr results_along(const Tile& tile, int axis) {
    const int64_t dilation = op_.window.dilations[axis];
    const int outputs = op_.tile[axis].outputs;
    if (fusion_.extents[axis + 1] % (outputs * dilation) == 0) return b_.index(outputs);
    const Expr room = max(b_.index(fusion_.extents[axis + 1]) - tile.first[axis], 0);
    return min(quotient(room + (dilation - 1), dilation), outputs);
  }

  Counters results_of(const Tile& tile) {
    Counters counts;
    for (int axis = 0; axis < rank_; ++axis) counts.push_back(results_along(tile, axis));
    return counts;
  }

  // The lines along `axis`, once the axes before it hold results.
  Counters result_lines(const Tile& tile, int axis) {
    Counters lines = lines_along(axis);
    for (int done = 0; done < axis; ++done) lines[done] = results_along(tile, done);
    return lines;
  }

  // Along all axes but the last.
  void transform_outer_products(const Tile& tile, Expr row, Expr columns) {
    for (int axis = 0; axis + 1 < rank_; ++axis) {
      if (op_.tile[axis].points() == 1) continue;
      nest(result_lines(tile, axis), [&](const Counters& line) {
        for_each_column(columns, [&](Expr column) {
          const std::vector<Expr> places = line_at(products_, row, line, axis, column);
          store_all(places, emit_output_transform(load_all(places), op_.tile[axis].outputs));
        });
      });
    }
  }

  // Writes the results over the first products of each line.
  void sum_directly(const Tile& tile, Expr row, Expr first_panel, Expr end_panel) {
    const int last = rank_ - 1;
    const Contraction direct = direct_convolution(op_);
    Tiling tiling = tiling_;
    tiling.block_depth = op_.channels;
    Dim padding = 0;
    for (int axis = 0; axis < rank_; ++axis)
      padding = padding + (op_.window.before[axis] * op_.input.strides[axis + 1]);
    const Expr filters = advance(b_.buffer(op_.filters), op_.plain_filters_offset);
    const int64_t panel_bytes =
        tap_count(direct).constant() * op_.channels * tiling.width() * kSize;
    b_.loop(first_panel, end_panel, 1, [&](Expr panel) {
      nest(result_lines(tile, last), [&](Counters line) {
        TileOperands operands = {
            .left = advance(b_.buffer(op_.input.buffer), 0 - b_.index(padding), kSize),
            .panel = advance(filters, panel, panel_bytes),
            .depth = b_.index(op_.channels),
            .zeros = zeros_};
        const std::vector<Expr> places =
            line_at(products_, row, line, last, (panel - first_panel) * tiling.width());
        for (int i = 0; i < op_.tile.back().outputs; ++i) {
          line.back() = b_.index(i);
          operands.rows.push_back(pixel_number(tile, line));
        }
        const std::vector<Expr> sums = emit_sums(fusion_, direct, tiling, operands);
        for (int64_t i = 0; i < std::ssize(sums); ++i)
          b_.store(advance(places[i / tiling.vectors], i % tiling.vectors * tiling.lanes * kSize),
                   sums[i]);
      });
    });
  }

  Expr position_of(const Tile& tile, const Counters& place, int axis) const {
    return tile.first[axis] + (place[axis] * op_.window.dilations[axis]);
  }

  // In row-major order. A result that does not exist stands for one that does.
  Expr pixel_number(const Tile& tile, const Counters& place) {
    Expr number = tile.batch;
    for (int axis = 0; axis < rank_; ++axis) {
      const Expr extent = b_.index(fusion_.extents[axis + 1]);
      number = (number * extent) + min(position_of(tile, place, axis), extent - 1);
    }
    return number;
  }

  void finish_lines(const Tile& tile, Expr row, Expr first_column, Expr end_column,
                    Expr is_direct) {
    nest(result_lines(tile, rank_ - 1), [&](const Counters& line) {
      for_each_vector(
          first_column, min(end_column, b_.index(columns_)), columns_, tiling_.lanes,
          [&](Expr column, Lanes lanes) {
            const std::vector<Expr> products =
                load_all(line_at(products_, row, line, rank_ - 1, column - first_column));
            std::vector<Expr> results = emit_output_transform(products, op_.tile.back().outputs);
            for (size_t i = 0; i < results.size(); ++i)
              results[i] = select(is_direct, products[i], results[i]);
            finish(tile, line, column, lanes, results);
          });
    });
  }

  void finish(const Tile& tile, Counters place, Expr column, Lanes lanes,
              const std::vector<Expr>& results) {
    b_.interleave(static_cast<int>(results.size()), [&](int i) {
      place.back() = b_.index(i);
      b_.when(i < results_along(tile, rank_ - 1), [&] {
        std::vector<Coordinate> coordinates = {{{0}, tile.batch}};
        for (int axis = 0; axis < rank_; ++axis)
          coordinates.push_back({{axis + 1}, position_of(tile, place, axis)});
        coordinates.push_back({{rank_ + 1}, column});
        Point point(fusion_, std::move(coordinates), lanes);
        point.define_anchor(
            is_float(op_.dtype) ? results[i] : exact_quotient(results[i], result_scale(op_.tile)));
        point.store_all();
      });
    });
  }

  const Fusion& fusion_;
  const WinogradConvolution& op_;
  const Tiling& tiling_;
  int rank_;
  loop::Type vector_;
  int64_t input_size_;  // Of an element.
  int64_t planes_;
  int64_t depth_;
  Shape grid_;  // Of tiles, the batch first.
  Dim tiles_;
  Dim blocks_;
  Dim tiles_per_block_;
  Dim columns_;
  Dim panels_;
  KernelBuilder b_;
  Planes inputs_;
  Planes products_;
  Expr zeros_;
  std::optional<TileRange> range_;  // Integers need none: they are exact.
  Expr too_wide_;                   // A flag for each tile of the block.
};

}  // namespace

int64_t plane_count(const WinogradTile& tile) {
  int64_t count = 1;
  for (const WinogradAxis& axis : tile) count *= axis.points();
  return count;
}

int transformed_axes(const WinogradTile& tile) {
  return static_cast<int>(std::count_if(
      tile.begin(), tile.end(), [](const WinogradAxis& axis) { return axis.points() > 1; }));
}

int64_t largest_exact_sum(const WinogradTile& tile) {
  int64_t input = 255;
  int64_t filter = 128;
  for (const WinogradAxis& axis : tile) {
    input *= input_growth(axis.points());
    filter *= filter_growth(axis.points(), axis.taps);
  }
  if (std::max(input, filter) > std::numeric_limits<int16_t>::max()) return 0;
  return std::numeric_limits<int32_t>::max() >> std::countr_zero(result_scale(tile));
}

int64_t piece_count(const WinogradTile& tile) {
  int64_t count = 1;
  for (const WinogradAxis& axis : tile) count *= axis.pieces;
  return count;
}

Dim tiles_along(const WinogradAxis& axis, Dim extent, int64_t dilation) {
  return axis.outputs == 1 ? extent : ceil_divide(extent, Dim(axis.outputs * dilation)) * dilation;
}

Tiling choose_winograd_tiling(const Fusion& fusion, const WinogradConvolution& op,
                              const Target& target) {
  const int64_t depth = piece_count(op.tile) * op.channels;
  const Dim tiles = product(tile_grid(fusion, op));
  const Dim columns = fusion.extents.back();
  Tiling tiling =
      choose_tiling({.extents = {tiles, columns}}, plane_matmul(op.dtype, depth, depth), target);
  tiling.block_depth = depth;
  const int64_t fit = target.l2_bytes / 2 / (plane_count(op.tile) * depth * kSize);
  const int64_t block = std::clamp(fit, kFewestTiles, kMaxTiles);
  tiling.tiles_per_block =
      ceil_divide(std::min(block, std::max<int64_t>(tiles.range().max, 1)), int64_t{tiling.rows});
  tiling.panels_per_sweep =
      ceil_divide(std::min(kColumnsPerSweep, columns.constant()), tiling.width());
  return tiling;
}

GeneratedKernel generate_winograd(const Fusion& fusion, const WinogradConvolution& op,
                                  const Tiling& tiling) {
  return WinogradGenerator(fusion, op, tiling).generate();
}

}  // namespace onnxc::codegen::cpu
