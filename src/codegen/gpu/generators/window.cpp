#include "codegen/gpu/generators/window.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "base/support/checked.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/fusion/point.h"

namespace onnxc::codegen::gpu {
namespace {

using loop::Expr;
using loop::Scalar;
using loop::Variable;

constexpr int64_t kLeastParameter = 9;

// A type that holds any position that a window reaches, and its offset within an image.
Scalar position_type(const Fusion& fusion, const WindowOperation& op, int pixels) {
  const auto magnitude = [](Dim x) { return max(x, -x); };
  const Window& window = op.window;
  int64_t span = 0;
  for (size_t axis = 0; axis < window.sizes.size(); ++axis) {
    int64_t reach = 0;
    for (const auto& [count, step] :
         {std::pair(fusion.extents[axis + 1] + pixels, window.strides[axis]),
          std::pair(window.sizes[axis], window.dilations[axis]),
          std::pair(magnitude(window.before[axis]) + op.input_spatial[axis], int64_t{1})})
      reach = saturating_add(reach, saturating_multiply(count.range().max, step));
    const int64_t stride = std::max<int64_t>(magnitude(op.input.strides[axis + 1]).range().max, 1);
    span = saturating_add(span, saturating_multiply(reach, stride));
  }
  return index_type(span);
}

class WindowGenerator {
 public:
  WindowGenerator(const Fusion& fusion, const WindowOperation& op, const WindowTiling& tiling,
                  const Gpu& gpu)
      : fusion_(fusion),
        op_(op),
        tiling_(tiling),
        axes_(static_cast<int>(op.window.sizes.size())),
        channel_axis_(axes_ + 1),
        row_{Axes(std::max(axes_, 1))},
        width_(axes_ == 0 ? Dim(1) : fusion.extents[axes_]),
        tiles_(ceil_divide(width_, Dim(tiling_.pixels))),
        vectors_(fusion.extents.back() / tiling_.lanes),
        rows_(product(std::span(fusion.extents).first(row_.axes.size()))),
        item_type_(index_type(rows_ * tiles_ * tiling_.pixels * fusion.extents.back())),
        position_type_(position_type(fusion, op, tiling_.pixels)),
        items_of_block_(tiling_.threads / tiling_.team.members),
        b_(gpu, ceil_divide(rows_ * tiles_ * vectors_, Dim(items_of_block_)), tiling_.threads) {
    std::iota(row_.axes.begin(), row_.axes.end(), 0);
  }

  GeneratedKernel generate() {
    b_.take_as_parameters(kLeastParameter);
    const Team& team = tiling_.team;
    const Expr count = b_.index_as(item_type_, rows_ * tiles_ * vectors_);
    const Expr item = (convert(b_.block(), item_type_) * items_of_block_) +
                      convert((team.number(b_) * team.across) + team.position(b_), item_type_);
    if (team.members == 1) {
      b_.when(item < count, [&] {
        combine_taps(item);
        finish_tile();
      });
    } else {
      combine_taps(min(item, count - 1));
      finish_with_team(item < count);
    }
    const char* weighted = op_.group_inputs == 1 ? "depthwise" : "groupwise";
    return b_.finish(fmt::format("{}{} {}x{}", team.members > 1 ? "shared-" : "",
                                 op_.filters ? weighted : "pool", tiling_.pixels, tiling_.lanes),
                     product(fusion_.extents) * product(op_.window.sizes) * op_.group_inputs *
                         (op_.filters ? 2 : 1));
  }

 private:
  // Where some axes of the window have led.
  struct Place {
    Expr offset;  // In the image.
    Expr is_inside;
    Expr weights;
  };

  // Takes the fastest digit off a number.
  Expr take(Expr& number, Dim base) {
    const Expr divisor = b_.index_as(item_type_, max(base, 1));
    return remainder(std::exchange(number, quotient(number, divisor)), divisor);
  }

  void combine_taps(Expr item) {
    if (!tiling_.is_planar) channel_ = take(item, vectors_) * tiling_.lanes;
    first_pixel_ = take(item, tiles_) * tiling_.pixels;
    row_.index = tiling_.is_planar ? take(item, rows_) : item;
    if (tiling_.is_planar) channel_ = item * tiling_.lanes;

    const Expr group = quotient(channel_, b_.index_as(item_type_, max(op_.group_outputs, 1)));
    image_ =
        op_.input.step(b_.buffer(op_.input.buffer), 0, position_along(row_, fusion_.extents, 0));
    image_ = op_.input.step(image_, channel_axis_, as_index(group) * b_.index(op_.group_inputs));
    for (int pixel = 0; pixel < tiling_.pixels; ++pixel)
      totals_.emplace_back(
          splat(emit_identity(b_, op_.combiner, tiling_.sum_dtype), tiling_.lanes));
    Place start = {position(0), b_.integer({Scalar::Bit}, 1)};
    if (op_.filters)
      start.weights = op_.filters->step(b_.buffer(op_.filters->buffer), channel_axis_, channel_);
    walk(0, start);
  }

  Expr position(Dim size) { return b_.index_as(position_type_, size); }
  Expr small(int64_t number) { return b_.integer({position_type_}, number); }

  // The position in the input of the first tap of the tile's first pixel.
  Expr origin(int axis) {
    const Expr result =
        axis + 1 == axes_ ? first_pixel_ : position_along(row_, fusion_.extents, axis + 1);
    return (convert(result, position_type_) * op_.window.strides[axis]) -
           position(op_.window.before[axis]);
  }

  bool is_unrolled(int axis) const { return axis >= axes_ - tiling_.unrolled_axes; }

  bool needs_check(int axis) const {
    if (!op_.filters && !is_unrolled(axis)) return false;  // Its loop stays inside.
    Shape input = {1, 1};
    Shape result = input;
    input.insert(input.end(), op_.input_spatial.begin(), op_.input_spatial.end());
    result.insert(result.end(), fusion_.extents.begin() + 1, fusion_.extents.end() - 1);
    if (axis + 1 == axes_) result.back() = tiles_ * tiling_.pixels;
    return !stays_inside(op_.window, input, result, axis);
  }

  Place moved(Place place, int axis, Expr at) {
    place.offset = place.offset + (at * position(op_.input.strides[axis + 1]));
    if (needs_check(axis))
      place.is_inside = place.is_inside & is_within(at, position(op_.input_spatial[axis]));
    return place;
  }

  Expr weights_at(const Place& place, int axis, Expr tap) const {
    return op_.filters ? op_.filters->step(place.weights, axis + 1, tap) : Expr();
  }

  // Those of the thread, along an axis that is not unrolled.
  void loop_over_taps(int axis, const std::function<void(Expr)>& body) {
    Expr begin = small(0);
    Expr end = position(op_.window.sizes[axis]);
    if (!op_.filters) {
      const int64_t dilation = op_.window.dilations[axis];
      const auto taps_before = [&](Expr limit) {
        return quotient(max(limit - origin(axis), 0) + (dilation - 1), dilation);
      };
      begin = taps_before(small(0));
      end = min(end, taps_before(position(op_.input_spatial[axis])));
    }
    const std::vector<int>& members = tiling_.members;
    const int inner =
        std::accumulate(members.begin() + axis + 1, members.end(), 1, std::multiplies<>());
    const Expr member = quotient(tiling_.team.member(b_), inner) & (members[axis] - 1);
    b_.loop(begin + convert(member, position_type_), end, members[axis], body);
  }

  void walk(int axis, const Place& place) {
    if (axis + 1 >= axes_) return walk_last_axis(place);
    const auto visit = [&](Expr tap) {
      Place next = moved(place, axis, origin(axis) + (tap * op_.window.dilations[axis]));
      next.weights = weights_at(place, axis, tap);
      walk(axis + 1, next);
    };
    if (!is_unrolled(axis)) return loop_over_taps(axis, visit);
    for (int64_t tap = 0; tap < op_.window.sizes[axis].constant(); ++tap) visit(small(tap));
  }

  void walk_last_axis(const Place& place) {
    const auto visit = [&](Expr first_tap, int64_t taps) {
      b_.loop(b_.index(0), b_.index(op_.group_inputs), tiling_.input_lanes, [&](Expr input) {
        if (axes_ > 0) return combine_run(place, input, first_tap, taps);
        accumulate(0, load_input(place, input), load_weights(place.weights, input));
      });
    };
    if (axes_ == 0) return visit(small(0), 1);
    if (is_unrolled(axes_ - 1)) return visit(small(0), op_.window.sizes.back().constant());
    loop_over_taps(axes_ - 1, [&](Expr tap) { visit(tap, 1); });
  }

  // Loads each column once, for all the pixels whose windows hold it, and before any is used.
  void combine_run(const Place& place, Expr input, Expr first_tap, int64_t taps) {
    const int axis = axes_ - 1;
    const int64_t dilation = op_.window.dilations[axis];
    const auto column_of = [&](int pixel, int64_t tap) {
      return (pixel * op_.window.strides[axis]) + (tap * dilation);
    };
    const Expr start = origin(axis) + (first_tap * dilation);
    std::map<int64_t, Expr> columns;
    for (int pixel = 0; pixel < tiling_.pixels; ++pixel)
      for (int64_t tap = 0; tap < taps; ++tap) columns.try_emplace(column_of(pixel, tap));
    for (auto& [column, x] : columns) x = load_input(moved(place, axis, start + column), input);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const std::vector<Expr> weights =
          load_weights(weights_at(place, axis, first_tap + tap), input);
      for (int pixel = 0; pixel < tiling_.pixels; ++pixel)
        accumulate(pixel, columns.at(column_of(pixel, tap)), weights);
    }
  }

  // As it is in memory: the thread's channels, or else some inputs of their group.
  Expr load_input(const Place& place, Expr input) {
    const DType dtype = op_.input.dtype;
    const int lanes = op_.is_channelwise() ? tiling_.lanes : tiling_.input_lanes;
    const Expr pointer =
        advance(op_.input.step(image_, channel_axis_, input), place.offset, element_bytes(dtype));
    const Expr outside = splat(to_memory(emit_identity(b_, op_.combiner, dtype), dtype), lanes);
    return only_where(place.is_inside, outside,
                      [&] { return op_.input.load(pointer, channel_axis_, lanes); });
  }

  std::vector<Expr> load_weights(Expr pointer, Expr input) const {
    std::vector<Expr> weights;
    for (int lane = 0; op_.filters && lane < tiling_.input_lanes; ++lane) {
      const Expr loaded = op_.filters->load(op_.filters->step(pointer, 0, input + lane),
                                            channel_axis_, tiling_.lanes);
      weights.push_back(as_factor(loaded, op_.filters->dtype, tiling_.sum_dtype, op_.compute));
    }
    return weights;
  }

  Expr combine(Expr a, Expr b) const { return emit_combine(op_.combiner, a, b, tiling_.sum_dtype); }

  void accumulate(int pixel, Expr loaded, const std::vector<Expr>& weights) const {
    const Expr x = as_factor(loaded, op_.input.dtype, tiling_.sum_dtype, op_.compute);
    Expr total = totals_[pixel].get();
    if (!op_.filters) total = combine(total, x);
    for (int lane = 0; lane < std::ssize(weights); ++lane)
      total = multiply_add(op_.is_channelwise() ? x : extract(x, lane), weights[lane], total);
    totals_[pixel].set(total);
  }

  void finish(Expr pixel, Expr total) const {
    std::vector<Coordinate> coordinates = {row_};
    if (axes_ > 0) coordinates.push_back({{axes_}, pixel});
    coordinates.push_back({{channel_axis_}, channel_});
    Point point(fusion_, std::move(coordinates), {tiling_.lanes});
    point.define_anchor(convert(total, register_scalar(op_.dtype)));
    point.store_all();
  }

  // The totals move up in their registers, so that one copy of the epilogue serves all pixels.
  void finish_tile() {
    if (tiling_.pixels == 1) return finish(first_pixel_, totals_.front().get());
    const Expr end = min(first_pixel_ + tiling_.pixels, b_.index_as(item_type_, width_));
    b_.loop(first_pixel_, end, 1, [&](Expr pixel) {
      finish(pixel, totals_.front().get());
      for (int next = 1; next < tiling_.pixels; ++next) totals_[next - 1].set(totals_[next].get());
    });
  }

  void finish_with_team(Expr exists) {
    const Team& team = tiling_.team;
    Expr total =
        team.combine_in_warp(totals_.front().get(), [&](Expr a, Expr b) { return combine(a, b); });
    // As [lane][warp][position], and as wide as a register.
    const Scalar scalar = bit_width(total.scalar()) < 32 ? Scalar::I32 : total.scalar();
    const int64_t size = bit_width(scalar) / 8;
    const int slots = b_.threads() / kWarpSize * team.across;
    Expr own;
    if (team.warps() > 1) {
      own = advance(b_.reserve_shared(size * tiling_.lanes * slots),
                    (b_.warp() * team.across) + team.position(b_), size);
      b_.when(team.leads_warp(b_), [&] {
        for (int lane = 0; lane < tiling_.lanes; ++lane)
          b_.store(advance(own, size * lane * slots), convert(extract(total, lane), scalar));
      });
      barrier(b_);
    }
    b_.when(exists & is_equal(team.member(b_), 0), [&] {
      const Variable all(total);
      b_.loop(b_.i32(1), b_.i32(team.warps()), 1, [&](Expr warp) {
        const Expr other = advance(own, warp, size * team.across);
        Expr part = total;
        for (int lane = 0; lane < tiling_.lanes; ++lane)
          part = insert(
              part, lane,
              convert(b_.load({scalar}, advance(other, size * lane * slots)), total.scalar()));
        all.set(combine(all.get(), part));
      });
      finish(first_pixel_, all.get());
    });
  }

  const Fusion& fusion_;
  const WindowOperation& op_;
  const WindowTiling& tiling_;
  int axes_;  // Of the window.
  int channel_axis_;
  Coordinate row_;  // The batch, and the spatial axes but the last.
  Dim width_;
  Dim tiles_;
  Dim vectors_;
  Dim rows_;
  Scalar item_type_;
  Scalar position_type_;
  int items_of_block_;
  KernelBuilder b_;
  Expr channel_;
  Expr first_pixel_;
  Expr image_;  // At the first channel that the thread reads.
  std::vector<Variable> totals_;
};

}  // namespace

GeneratedKernel generate_window(const Fusion& fusion, const WindowOperation& op,
                                const WindowTiling& tiling, const Gpu& gpu) {
  return WindowGenerator(fusion, op, tiling, gpu).generate();
}

}  // namespace onnxc::codegen::gpu
