#include "codegen/cpu/generators/integer_window.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "base/support/checked.h"
#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Scalar;
using loop::Variable;

constexpr int64_t kMaxUnrolledTaps = 7;
constexpr int64_t kWidestTile = 8;
constexpr int64_t kNarrowestTile = 4;
constexpr int64_t kFewestSegmentPixels = 14;
// Shuffles are cheapest within blocks of this many bytes.
constexpr int kShuffleBytes = 16;

// In each block, the first or the second halves of `a` and `b`, an element from each in turn.
Expr unpack(Expr a, Expr b, Scalar element, int half) {
  a = bitcast(a, element);
  const int block = kShuffleBytes * 8 / bit_width(element);
  const Expr lane = a.builder().lane_numbers({Scalar::I32, a.lanes()});
  return permute(a, bitcast(b, element),
                 (lane & -block) + ((lane & (block - 1)) >> 1) + (half * block / 2) +
                     ((lane & 1) * a.lanes()));
}

// Of 1, 2 or 4 vectors of bytes: a byte from each in turn.
std::vector<Expr> interleaved(std::vector<Expr> rows) {
  const int count = static_cast<int>(rows.size());
  if (count == 1) return rows;
  // Deals the pieces of each row out to the blocks, so that unpacking leaves them in order.
  const int blocks = rows.front().lanes() / kShuffleBytes;
  for (Expr& row : rows) {
    row = bitcast(row, count == 2 ? Scalar::I64 : Scalar::I32);
    const Expr piece = row.builder().lane_numbers({Scalar::I32, row.lanes()});
    row = permute(row, row, ((piece & (count - 1)) * blocks) + quotient(piece, count));
  }
  std::vector<Expr> result;
  for (const int half : {0, 1}) {
    const Expr pairs = unpack(rows[0], rows[1], Scalar::I8, half);
    if (count == 2) result.push_back(pairs);
    for (int quarter = 0; count == 4 && quarter < 2; ++quarter)
      result.push_back(
          unpack(pairs, unpack(rows[2], rows[3], Scalar::I8, half), Scalar::I16, quarter));
  }
  return result;
}

// An instruction takes one register of `lanes`.
Expr wide_dot(loop::Opcode opcode, Expr a, Expr b, Expr sum, int lanes) {
  if (sum.lanes() == lanes) return dot(opcode, a, b, sum);
  const auto half = [&](int first) {
    const auto of = [&](Expr x) {
      return x.builder().pure(loop::Opcode::Part, {Scalar::I32, x.lanes() / 2}, {x}, first);
    };
    return wide_dot(opcode, of(a), of(b), of(sum), lanes);
  };
  const Expr low = half(0);
  return join(low, half(sum.lanes() / 2));
}

// A task is a segment of some neighbouring rows of results:
//
//   interleave the input's rows into planes
//   for each vector of channels
//     for each row of results
//       for each tile of pixels
class IntegerWindowGenerator {
 public:
  IntegerWindowGenerator(const Fusion& fusion, const IntegerWindow& op, const WordLayout& layout,
                         const Target& target)
      : fusion_(fusion),
        op_(op),
        layout_(layout),
        last_(static_cast<int>(op.window.sizes.size()) - 1),
        width_(fusion.extents[last_ + 1]),
        taps_(op.window.sizes[last_].constant()),
        stride_(op.window.strides[last_]),
        dilation_(op.window.dilations[last_]),
        vector_bytes_(target.vector_bytes),
        column_bytes_(op.pixel_bytes * layout.rows),
        tile_(choose_tile(target)),
        segment_(choose_segment(target)),
        // Whole vectors pass the end, both when filling and when reading.
        plane_bytes_(round_up(checked_multiply(columns_for(segment_), column_bytes_),
                              runtime::kBufferAlignment) +
                     (2 * vector_bytes_)) {}

  GeneratedKernel generate() {
    planes_ = b_.reserve_scratch(checked_multiply(layout_.planes, plane_bytes_));
    fill_row_ = b_.reserve_scratch(vector_bytes_);
    fill_ =
        splat(op_.fill ? b_.load({Scalar::I8}, b_.buffer(*op_.fill)) : b_.integer({Scalar::I8}, 0),
              vector_bytes_);
    b_.store(fill_row_, fill_);

    Shape tasks(fusion_.extents.begin(), fusion_.extents.end() - 1);
    tasks[last_] = ceil_divide(tasks[last_], Dim(layout_.result_rows));
    tasks.back() = ceil_divide(width_, Dim(segment_));
    Axes axes(tasks.size());
    std::iota(axes.begin(), axes.end(), 0);
    b_.loop(b_.task_begin(), b_.task_end(), 1, [&](Expr number) {
      Task task;
      for (int axis = 0; axis <= last_; ++axis)
        task.row.push_back(position_along({axes, number}, tasks, axis));
      task.row.back() = task.row.back() * layout_.result_rows;
      task.first = tasks.back() == 1 ? b_.index(0)
                                     : position_along({axes, number}, tasks, last_ + 1) * segment_;
      task.pixels = width_ % segment_ == 0 ? b_.index(segment_)
                                           : min(b_.index(width_) - task.first, segment_);
      b_.loop(b_.index(layout_.planes), [&](Expr plane) { emit_plane(task, plane); });
      emit_results(task);
    });
    return b_.finish(fmt::format("int-{} {}x{}", op_.members == 1 ? "depthwise" : "groupwise",
                                 tile_, layout_.lanes),
                     product(tasks),
                     product(fusion_.extents) * product(op_.window.sizes) * op_.members * 2);
  }

 private:
  struct Task {
    std::vector<Expr> row;  // The first one's position along the batch and the outer spatial axes.
    Expr first;             // Pixel.
    Expr pixels;
  };

  // One row of a task's results, for one vector of channels.
  struct Strip {
    std::vector<Coordinate> row;
    Expr first;
    Expr channel;
    Lanes lanes;
    Expr words;  // Of its first group, in the first plane.
    Expr weights;
    std::map<TermId, Expr> shared;  // What the epilogue loads for all pixels alike.
  };

  template <class Count>
  Count columns_for(Count pixels) const {
    return ((pixels - 1) * stride_) + (((taps_ - 1) * dilation_) + 1);
  }
  int register_lanes() const { return vector_bytes_ / static_cast<int>(sizeof(int32_t)); }
  int64_t unrolled_taps() const { return taps_ <= kMaxUnrolledTaps ? taps_ : 1; }

  int64_t choose_tile(const Target& target) const {
    const int64_t vectors = target.vector_registers * register_lanes() / layout_.lanes;
    const int64_t widest = std::clamp(vectors - unrolled_taps() - 4, kNarrowestTile, kWidestTile);
    if (!width_.is_constant()) return std::max(widest - 1, kNarrowestTile);
    const int64_t width = std::max<int64_t>(width_.constant(), 1);
    for (int64_t tile = widest; tile > widest / 2; --tile)
      if (width % tile == 0) return tile;
    return std::min(width, widest);
  }

  // The planes fit the first-level cache, unless neighbouring segments would share too much.
  int64_t choose_segment(const Target& target) const {
    const int64_t fit = target.l1_bytes * 2 / 3 / layout_.planes / column_bytes_ / stride_;
    const int64_t pixels =
        std::max({fit, kFewestSegmentPixels, 2 * columns_for<int64_t>(1) / stride_});
    if (!width_.is_constant()) return round_up(pixels, tile_);
    const int64_t width = std::max<int64_t>(width_.constant(), 1);
    return std::min(width, round_up(ceil_divide(width, ceil_divide(width, pixels)), tile_));
  }

  // ---- Interleaving

  struct Source {
    Expr start;
    Expr moves;  // All ones, or 0 for a row of padding, which is one vector long.
  };

  Source source_of(const Task& task, Expr row, Expr column) {
    const Shape& strides = op_.input.strides;
    Expr offset = (task.row.front() * b_.index(strides.front())) + (column * op_.pixel_bytes);
    Expr inside = b_.integer({Scalar::Bit}, 1);
    for (int axis = last_ - 1; axis >= 0; --axis) {
      const Expr taps = b_.index(layout_.row_taps[axis]);
      const Expr position = (task.row[axis + 1] * op_.window.strides[axis]) -
                            b_.index(op_.window.before[axis]) +
                            (remainder(row, taps) * op_.window.dilations[axis]);
      inside = inside & is_within(position, b_.index(op_.input_spatial[axis]));
      offset = offset + (position * b_.index(strides[axis + 1]));
      row = quotient(row, taps);
    }
    return {select(inside, advance(b_.buffer(op_.input.buffer), offset, 1), fill_row_),
            select(inside, b_.index(-1), b_.index(0))};
  }

  void emit_plane(const Task& task, Expr plane) {
    const Expr origin = (task.first * stride_) - b_.index(op_.window.before[last_]);
    const Expr columns = columns_for(task.pixels);
    const Expr begin = min(max(0 - origin, 0), columns);
    const Expr end = max(min(b_.index(op_.input_spatial[last_]) - origin, columns), begin);
    const Expr start = advance(planes_, plane, plane_bytes_);
    const auto pad = [&](Expr from, Expr to) {
      b_.loop(from * column_bytes_, to * column_bytes_, vector_bytes_,
              [&](Expr at) { b_.store(advance(start, at, 1), fill_); });
    };
    std::vector<Source> sources;
    for (int64_t row = 0; row < std::min<int64_t>(layout_.rows, element_count(layout_.row_taps));
         ++row)
      sources.push_back(source_of(task, (plane * layout_.rows) + row, origin + begin));
    pad(b_.index(0), begin);
    const int64_t gap = op_.pixel_bytes - (op_.groups * op_.members);
    emit_interleaving(sources, ((end - begin) * op_.pixel_bytes) - gap,
                      advance(start, begin, column_bytes_));
    pad(end, columns);
  }

  // The pixels of a row are one run of bytes, so vectors are full whatever the number of channels.
  void emit_interleaving(const std::vector<Source>& sources, Expr bytes, Expr to) {
    const auto copy = [&](Expr at, int count) {
      std::vector<Expr> rows;
      rows.reserve(layout_.rows);
      for (const Source& source : sources)
        rows.push_back(b_.load({Scalar::I8, count}, advance(source.start, at & source.moves, 1)));
      rows.resize(layout_.rows, rows.back());  // Their weights are 0.
      if (count > 1) rows = interleaved(std::move(rows));
      for (int64_t i = 0; i < layout_.rows; ++i)
        b_.store(advance(advance(to, at, layout_.rows), i * count), rows[i]);
    };
    // The last vector overlaps the one before it.
    const auto in_vectors = [&] {
      b_.loop(b_.index(0), bytes, vector_bytes_,
              [&](Expr at) { copy(min(at, bytes - vector_bytes_), vector_bytes_); });
    };
    if (op_.groups * op_.members >= vector_bytes_) return in_vectors();
    b_.when(vector_bytes_ <= bytes, in_vectors,
            [&] { b_.loop(bytes, [&](Expr at) { copy(at, 1); }); });
  }

  // ---- Sums

  int64_t steps() const { return layout_.planes * layout_.words; }
  int64_t weight_vector_bytes() const { return layout_.lanes * int64_t{sizeof(int32_t)}; }

  void emit_results(const Task& task) {
    const auto emit_block = [&](Expr block, int64_t groups) {
      const Expr group = block * layout_.block_groups;
      const int64_t channels = groups * op_.outputs;
      for_each_vector(b_.index(0), b_.index(channels), channels,
                      std::max(lanes_for(channels, layout_.lanes), register_lanes()),
                      [&](Expr channel, Lanes lanes) {
                        emit_vector(
                            task, group, channel, lanes,
                            (block * layout_.block_vectors) + quotient(channel, lanes.count));
                      });
    };
    const Expr whole = b_.index(op_.groups / layout_.block_groups);
    b_.loop(whole, [&](Expr block) { emit_block(block, layout_.block_groups); });
    if (const int64_t rest = op_.groups % layout_.block_groups; rest != 0) emit_block(whole, rest);
  }

  void emit_vector(const Task& task, Expr group, Expr channel, Lanes lanes, Expr vector) {
    const Dim height = fusion_.extents[last_];
    const Expr rows = height % layout_.result_rows == 0
                          ? b_.index(layout_.result_rows)
                          : min(b_.index(height) - task.row.back(), layout_.result_rows);
    b_.loop(rows, [&](Expr row) {
      Strip strip = {
          .first = task.first,
          .channel = (group * op_.outputs) + channel,
          .lanes = lanes,
          .words = advance(planes_, group, layout_.words * layout_.parts),
          .weights = advance(b_.buffer(op_.weights), (vector * layout_.result_rows) + row,
                             steps() * taps_ * weight_vector_bytes())};
      for (int axis = 0; axis <= last_; ++axis)
        strip.row.push_back({{axis}, axis == last_ ? task.row[axis] + row : task.row[axis]});
      Point first = point_at(strip, b_.index(0));
      for (TermId term = 0; term < std::ssize(fusion_.terms); ++term)
        if (fusion_.terms[term].kind == Term::Kind::Load &&
            !changes_along(fusion_, term, last_ + 1))
          strip.shared[term] = first.value(term);

      const bool is_even = width_ % tile_ == 0;
      const Expr tiled = is_even ? task.pixels : quotient(task.pixels, tile_) * tile_;
      b_.loop(b_.index(0), tiled, tile_, [&](Expr pixel) { emit_tile(strip, pixel, tile_); });
      if (!is_even) b_.loop(tiled, task.pixels, 1, [&](Expr pixel) { emit_tile(strip, pixel, 1); });
    });
  }

  Point point_at(const Strip& strip, Expr pixel) const {
    std::vector<Coordinate> coordinates = strip.row;
    coordinates.push_back({{last_ + 1}, strip.first + pixel});
    coordinates.push_back({{last_ + 2}, strip.channel});
    Point point(fusion_, std::move(coordinates), strip.lanes);
    for (const auto& [term, value] : strip.shared) point.define(term, value);
    return point;
  }

  // For each lane, a word of its group.
  Expr load_words(Expr pointer, int lanes) {
    const int64_t groups = std::min<int64_t>(layout_.block_groups, lanes);
    const auto count =
        static_cast<int>(std::bit_ceil(static_cast<uint64_t>(((groups - 1) * layout_.words) + 1)));
    const auto widened = [&] {
      return convert(
          b_.load({Scalar::I8, 2 * count}, pointer), Scalar::I16,
          op_.input_dtype == DType::U8 ? loop::Opcode::ConvertUnsigned : loop::Opcode::Convert);
    };
    const Expr words = layout_.parts == 2 ? bitcast(widened(), Scalar::I32)
                                          : b_.load({Scalar::I32, count}, pointer);
    if (count == 1) return words;
    const Expr group = quotient(b_.lane_numbers({Scalar::I32, lanes}), op_.outputs);
    return permute(words, words, (group * layout_.words) & (count - 1));
  }

  // Loads each column once, for all the pixels whose windows hold it.
  void emit_taps(const std::vector<Variable>& sums, Expr words, Expr weights, int lanes) {
    std::vector<Expr> tap_weights;
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> readers;
    for (int64_t tap = 0; tap < unrolled_taps(); ++tap) {
      tap_weights.push_back(
          b_.load({Scalar::I32, lanes}, advance(weights, tap * weight_vector_bytes())));
      for (int64_t pixel = 0; pixel < std::ssize(sums); ++pixel)
        readers[(pixel * stride_) + (tap * dilation_)].emplace_back(pixel, tap);
    }
    for (const auto& [column, uses] : readers) {
      const Expr x = load_words(advance(words, column * column_bytes_), lanes);
      for (const auto& [pixel, tap] : uses)
        sums[pixel].set(
            wide_dot(layout_.dot, x, tap_weights[tap], sums[pixel].get(), register_lanes()));
    }
  }

  void emit_tile(const Strip& strip, Expr first, int64_t pixels) {
    std::vector<Variable> sums;
    for (int64_t i = 0; i < pixels; ++i)
      sums.emplace_back(b_.integer({Scalar::I32, strip.lanes.count}, 0));
    const Expr columns = advance(strip.words, first, stride_ * column_bytes_);
    b_.loop(b_.index(layout_.planes), [&](Expr plane) {
      b_.loop(b_.index(layout_.words), [&](Expr word) {
        const Expr words = advance(advance(columns, plane, plane_bytes_), word, layout_.parts);
        const Expr step = (plane * layout_.words) + word;
        b_.loop(b_.index(0), b_.index(taps_), unrolled_taps(), [&](Expr tap) {
          emit_taps(sums, advance(words, tap, dilation_ * column_bytes_),
                    advance(strip.weights, (step * taps_) + tap, weight_vector_bytes()),
                    strip.lanes.count);
        });
      });
    });
    for (int64_t i = 0; i < pixels; i += kChains) {
      b_.interleave(static_cast<int>(std::min<int64_t>(kChains, pixels - i)), [&](int next) {
        Point point = point_at(strip, first + (i + next));
        point.define_anchor(sums[i + next].get());
        point.store_all();
      });
    }
  }

  const Fusion& fusion_;
  const IntegerWindow& op_;
  const WordLayout& layout_;
  int last_;  // The last spatial axis, counted among the spatial ones.
  Dim width_;
  int64_t taps_;  // Along it, as are the next two.
  int64_t stride_;
  int64_t dilation_;
  int vector_bytes_;
  int64_t column_bytes_;  // In a plane.
  int64_t tile_;
  int64_t segment_;  // Pixels.
  int64_t plane_bytes_;
  KernelBuilder b_;
  Expr planes_;
  Expr fill_;
  Expr fill_row_;
};

}  // namespace

GeneratedKernel generate_integer_window(const Fusion& fusion, const IntegerWindow& op,
                                        const WordLayout& layout, const Target& target) {
  return IntegerWindowGenerator(fusion, op, layout, target).generate();
}

}  // namespace onnxc::codegen::cpu
