#include "codegen/cpu/generators/window.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "base/support/checked.h"
#include "codegen/cpu/generators/kernel_builder.h"
#include "codegen/cpu/generators/map.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Variable;

constexpr int64_t kMaxUnrolledTaps = 32;
// The weights of a run of taps stay in registers. A row of more taps is cut into shorter runs.
constexpr int64_t kLongestWholeRun = 7;
constexpr int64_t kLongestCutRun = 5;
constexpr int64_t kWidestTile = 8;
constexpr int64_t kMaxSpecialTiles = 3;
constexpr int64_t kLongestSingleSum = 1024;  // Longer float sums run in double.

class WindowGenerator {
 public:
  WindowGenerator(const Fusion& fusion, const WindowOperation& op, const Target& target)
      : fusion_(fusion),
        op_(op),
        last_(static_cast<int>(op.window.sizes.size()) - 1),
        outer_axes_(last_ + 1),
        width_(fusion.extents[last_ + 1]),
        size_(element_bytes(op.dtype)),
        lanes_(window_lanes(fusion, target)),
        unrolled_(op.window.sizes[last_].is_constant() &&
                  op.window.sizes[last_].constant() <= kMaxUnrolledTaps),
        tile_(choose_tile(target)),
        prefetches_(!op.is_cached &&
                    (product(op.input_spatial) * fusion.extents.back() * size_).range().max >
                        2 * target.l2_bytes) {
    std::iota(outer_axes_.begin(), outer_axes_.end(), 0);
    const bool long_sum = op.combiner == Combiner::Add && is_float(op.dtype) &&
                          (product(op.window.sizes) * op.group).range().max > kLongestSingleSum;
    sum_dtype_ = long_sum ? DType::F64 : op.dtype;
  }

  GeneratedKernel generate() {
    const Dim tiles = ceil_divide(width_, Dim(tile_));
    b_.for_each_stretch(tiles, kMaxExtent, [&](Expr row, Expr first, Expr end) {
      b_.loop(first, end, 1, [&](Expr tile) { emit_any_tile({outer_axes_, row}, tile * tile_); });
    });
    const char* weighted = op_.group == 1 ? "depthwise" : "groupwise";
    return b_.finish(
        fmt::format("{} {}x{}", op_.weights ? weighted : "pool", tile_, lanes_),
        extent_of(fusion_, outer_axes_) * tiles,
        product(fusion_.extents) * product(op_.window.sizes) * (op_.weights ? 2 * op_.group : 1));
  }

 private:
  struct Tile {
    Coordinate row;
    Expr first;  // Its first pixel.
    bool checked;
    Expr channel;
    Lanes lanes;
    std::vector<Variable> totals;
  };

  int64_t taps_per_run() const {
    const int64_t taps = op_.window.sizes[last_].constant();
    return taps <= kLongestWholeRun ? taps : ceil_divide(taps, ceil_divide(taps, kLongestCutRun));
  }

  int64_t choose_tile(const Target& target) const {
    if (!unrolled_) return 1;
    const int64_t widest = std::min(kWidestTile, target.vector_registers - taps_per_run() - 3);
    if (!width_.is_constant()) return widest / 2;
    const int64_t width = std::max<int64_t>(width_.constant(), 1);
    for (int64_t tile = widest; tile > widest / 2; --tile)
      if (width % tile == 0) return tile;
    return ceil_divide(width, ceil_divide(width, widest));
  }

  Expr input_position(int axis, Expr output, Expr tap) {
    return (output * op_.window.strides[axis]) - b_.index(op_.window.before[axis]) +
           (tap * op_.window.dilations[axis]);
  }

  Expr is_interior(Expr first) {
    const Expr last_read =
        input_position(last_, first + (tile_ - 1), b_.index(op_.window.sizes[last_] - 1));
    return (0 <= input_position(last_, first, b_.index(0))) &
           (last_read < b_.index(op_.input_spatial[last_])) & (first + tile_ <= b_.index(width_));
  }

  // The first pixels of the tiles at the borders, if they are known and few. Their checks fold
  // away.
  std::optional<std::vector<int64_t>> border_tiles() {
    if (!width_.is_constant()) return std::nullopt;
    std::vector<int64_t> border;
    int64_t low = 0;
    int64_t high = round_up(width_.constant(), tile_) - tile_;
    while (low <= high && std::ssize(border) <= kMaxSpecialTiles) {
      const auto low_inside = is_interior(b_.index(low)).constant();
      const auto high_inside = is_interior(b_.index(high)).constant();
      if (!low_inside || !high_inside) return std::nullopt;
      if (*low_inside != 0 && *high_inside != 0) break;
      border.push_back(*low_inside == 0 ? std::exchange(low, low + tile_)
                                        : std::exchange(high, high - tile_));
    }
    return std::ssize(border) <= kMaxSpecialTiles ? std::optional(border) : std::nullopt;
  }

  void emit_any_tile(const Coordinate& row, Expr first) {
    if (!unrolled_) {
      emit_tile(row, first, false);
      return;
    }
    const auto border = border_tiles();
    const bool has_interior = !border || std::ssize(*border) * tile_ < width_.constant();
    const auto emit_border = [&] {
      if (!border) emit_tile(row, first, true);
      for (const int64_t pixel : border.value_or(std::vector<int64_t>()))
        b_.when(is_equal(first, pixel), [&] { emit_tile(row, b_.index(pixel), true); });
    };
    if (has_interior) {
      b_.when(is_interior(first), [&] { emit_tile(row, first, false); }, emit_border);
    } else {
      emit_border();
    }
  }

  void emit_tile(const Coordinate& row, Expr first, bool checked) {
    const Dim channels = fusion_.extents.back();
    for_each_vector(
        b_.index(0), b_.index(channels), channels, lanes_, [&](Expr channel, Lanes lanes) {
          Tile tile = {row, first, checked, channel, lanes};
          for (int64_t i = 0; i < tile_; ++i)
            tile.totals.emplace_back(splat(emit_identity(b_, op_.combiner, sum_dtype_), lanes_));
          emit_taps(tile, 0, input_start(tile), op_.weights ? weights_start(channel) : Expr());

          for (int64_t i = 0; i < tile_; i += kChains)
            b_.interleave(static_cast<int>(std::min<int64_t>(kChains, tile_ - i)),
                          [&](int next) { finish(tile, i + next); });
        });
  }

  Expr input_start(const Tile& tile) {
    const Shape& strides = op_.input.strides;
    const Expr image = position_along(tile.row, fusion_.extents, 0) * b_.index(strides.front());
    return advance(advance(b_.buffer(op_.input.buffer), image, size_),
                   quotient(tile.channel, op_.multiplier) * b_.index(strides.back()), size_);
  }

  Expr weights_start(Expr channel) {
    const Access& weights = op_.weights.value();
    const Dim stride = op_.packed ? product(op_.window.sizes) * op_.group : weights.strides.back();
    return advance(b_.buffer(weights.buffer), channel * b_.index(stride), size_);
  }

  Point point_at(const Tile& tile, int64_t pixel) const {
    return {fusion_,
            {tile.row, {{last_ + 1}, tile.first + pixel}, {{last_ + 2}, tile.channel}},
            tile.lanes};
  }

  void finish(const Tile& tile, int64_t pixel) {
    if (prefetches_) point_at(tile, pixel + tile_).prefetch({last_ + 1});
    b_.when(tile.checked ? tile.first + pixel < b_.index(width_) : always(), [&] {
      Point point = point_at(tile, pixel);
      point.define_anchor(convert(tile.totals[pixel].get(), register_scalar(op_.dtype)));
      point.store_all();
    });
  }

  Expr always() { return b_.integer({loop::Scalar::Bit}, 1); }

  Expr step(Expr pointer, const Access& access, int axis, Expr position) {
    return advance(pointer, position * b_.index(access.strides[axis + 1]), size_);
  }

  Expr load(const Lanes& lanes, const Access& access, Expr pointer) {
    const Expr stored = load_lanes(memory_scalar(op_.dtype), pointer, access.strides.back(), lanes);
    return convert(from_memory(stored, op_.dtype), register_scalar(sum_dtype_));
  }

  // Packed weights fill their last vector.
  Expr load_weights(const Tile& tile, Expr pointer) {
    return load(op_.packed ? Lanes{lanes_} : tile.lanes, op_.weights.value(), pointer);
  }

  // Calls `body` with each member of a group and its weights. A shuffle needs a constant member.
  void for_each_member(Expr weights, const std::function<void(Expr, Expr)>& body) {
    const auto visit = [&](Expr member) {
      body(member,
           weights ? advance(weights, member * b_.index(op_.member_stride), size_) : weights);
    };
    if (fills_vectors()) return b_.loop(b_.index(op_.group), visit);
    for (int member = 0; member < op_.group; ++member) visit(b_.index(member));
  }

  bool fills_vectors() const { return op_.group > 1 && op_.group >= lanes_; }

  // Each channel of the input, in as many lanes as read it.
  Expr load_repeated(const Lanes& lanes, Expr pointer) {
    if (op_.multiplier >= lanes_) return load(Lanes(), op_.input, pointer);
    const Lanes distinct = {lanes_ / op_.multiplier,
                            lanes.active ? quotient(lanes.active, op_.multiplier) : Expr()};
    const Expr channels = load(distinct, op_.input, pointer);
    Expr repeated = b_.number({channels.scalar(), lanes_}, 0);
    for (int lane = 0; lane < lanes_; ++lane)
      repeated = insert(repeated, lane, extract(channels, lane / op_.multiplier));
    return repeated;
  }

  // For each lane, that member of its group.
  Expr load_member(const Tile& tile, Expr pointer, Expr member) {
    if (op_.multiplier > 1) return load_repeated(tile.lanes, pointer);
    if (!fills_vectors())
      return splat_in_groups(load(tile.lanes, op_.input, pointer), op_.group,
                             static_cast<int>(member.constant().value()));
    const Expr distance = op_.group == lanes_ ? member : member - (tile.channel & (op_.group - 1));
    return load(Lanes(), op_.input,
                advance(pointer, distance * b_.index(op_.input.strides.back()), size_));
  }

  void accumulate(const Variable& total, Expr x, Expr weight) const {
    total.set(weight ? multiply_add(x, weight, total.get())
                     : emit_combine(op_.combiner, total.get(), x, sum_dtype_));
  }

  // A loop over the taps of `axis` that lie inside the input.
  void emit_taps(const Tile& tile, int axis, Expr input, Expr weights) {
    if (axis == last_ && unrolled_) {
      if (prefetches_)
        prefetch_next_tile(
            tile, step(input, op_.input, last_, input_position(last_, tile.first, b_.index(0))));
      for_each_member(weights, [&](Expr member, Expr own) {
        for (int64_t tap = 0; tap < op_.window.sizes[last_].constant(); tap += taps_per_run())
          emit_run_of_taps(tile, input, member, own, tap);
      });
      return;
    }
    if (axis > last_) {
      for_each_member(weights, [&](Expr member, Expr own) {
        accumulate(tile.totals[0], load_member(tile, input, member),
                   op_.weights ? load_weights(tile, own) : Expr());
      });
      return;
    }
    const Expr output =
        axis == last_ ? tile.first : position_along(tile.row, fusion_.extents, axis + 1);
    const Expr origin = input_position(axis, output, b_.index(0));
    const int64_t dilation = op_.window.dilations[axis];
    const auto taps_before = [&](Expr position) {
      return quotient(max(position - origin, 0) + (dilation - 1), dilation);
    };
    const Expr end =
        min(taps_before(b_.index(op_.input_spatial[axis])), b_.index(op_.window.sizes[axis]));
    const Expr at_origin = step(input, op_.input, axis, origin);
    b_.loop(taps_before(b_.index(0)), end, 1, [&](Expr tap) {
      emit_taps(tile, axis + 1, step(at_origin, op_.input, axis, tap * dilation),
                op_.weights ? step(weights, *op_.weights, axis, tap) : Expr());
    });
  }

  // A tile walks many short runs of channels, which the CPU does not foresee. The next tile's
  // pixels follow one another, and each vector of channels asks for its share of them.
  void prefetch_next_tile(const Tile& tile, Expr first_pixel) {
    const int64_t pixels = tile_ * op_.window.strides[last_];
    if (op_.input.strides.back() != 1 || pixels > 2 * kWidestTile) return;
    const Expr next =
        step(first_pixel, op_.input, last_, b_.index(op_.window.sizes[last_] + (pixels - 1)));
    const Expr share = advance(next, quotient(tile.channel, op_.multiplier) * (pixels - 1), size_);
    for (int64_t at = 0; at < pixels * lanes_ * size_ / op_.multiplier;
         at += runtime::kBufferAlignment)
      b_.prefetch(advance(share, at));
  }

  // Loads each column once, for all the pixels whose windows hold it.
  void emit_run_of_taps(const Tile& tile, Expr input, Expr member, Expr weights, int64_t first) {
    const int64_t end = std::min(first + taps_per_run(), op_.window.sizes[last_].constant());
    std::vector<Expr> tap_weights(end);
    std::map<int64_t, std::vector<std::pair<int64_t, int64_t>>> readers;
    for (int64_t tap = first; tap < end; ++tap) {
      if (op_.weights)
        tap_weights[tap] = load_weights(tile, step(weights, *op_.weights, last_, b_.index(tap)));
      for (int64_t pixel = 0; pixel < tile_; ++pixel)
        readers[(pixel * op_.window.strides[last_]) + (tap * op_.window.dilations[last_])]
            .emplace_back(pixel, tap);
    }
    const Expr origin = input_position(last_, tile.first, b_.index(0));

    for (const auto& column : readers) {
      const Expr position = origin + column.first;
      b_.when(tile.checked ? is_within(position, b_.index(op_.input_spatial[last_])) : always(),
              [&] {
                const Expr x = load_member(tile, step(input, op_.input, last_, position), member);
                for (const auto& [pixel, tap] : column.second)
                  accumulate(tile.totals[pixel], x, tap_weights[tap]);
              });
    }
  }

  const Fusion& fusion_;
  const WindowOperation& op_;
  int last_;  // The last spatial axis, counted among the spatial ones.
  Axes outer_axes_;
  Dim width_;
  int64_t size_;
  int lanes_;
  bool unrolled_;
  int64_t tile_;
  bool prefetches_;
  DType sum_dtype_ = DType::F32;
  KernelBuilder b_;
};

}  // namespace

int window_lanes(const Fusion& fusion, const Target& target) {
  // A pool of bytes fills its registers, unless only a run knows its tail: few CPUs mask bytes.
  const Dim channels = fusion.extents.back();
  const bool of_bytes =
      channels.is_constant() && std::ranges::all_of(fusion.terms, [](const Term& term) {
        return bit_width(term.dtype) == 8;
      });
  return lanes_for(channels, of_bytes ? target.vector_bytes : native_lanes(fusion, target));
}

GeneratedKernel generate_window(const Fusion& fusion, const WindowOperation& op,
                                const Target& target) {
  return WindowGenerator(fusion, op, target).generate();
}

}  // namespace onnxc::codegen::cpu
