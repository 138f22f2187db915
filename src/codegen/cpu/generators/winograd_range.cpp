#include "codegen/cpu/generators/winograd_range.h"

#include <bit>
#include <limits>

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;
using loop::Opcode;
using loop::Scalar;

constexpr int64_t kSize = sizeof(float);
constexpr double kInfinity = std::numeric_limits<double>::infinity();
// Below this magnitude no transform or product overflows: see `suits_winograd`.
constexpr double kLargestMagnitude = 0x1p100;
// In smallest windows. One element must not make up a window: its weight may happen to be small.
constexpr double kLargestPixel = 4;
constexpr double kLargestElement = 0.5;
constexpr double kNearlyAll = 0.99;

// Lane i of the result is the sum of the lanes of vector i. Further lanes repeat earlier ones.
Expr sums_of_lanes(std::vector<Expr> vectors) {
  loop::Builder& b = vectors.front().builder();
  int block = 1;
  for (; vectors.size() > 1; block *= 2) {
    std::vector<Expr> merged;
    for (size_t i = 0; i < vectors.size(); i += 2) {
      const Expr low = vectors[i];
      const Expr high = vectors[std::min(i + 1, vectors.size() - 1)];
      merged.push_back(b.pure(Opcode::ZipEven, low.type(), {low, high}, block) +
                       b.pure(Opcode::ZipOdd, low.type(), {low, high}, block));
    }
    vectors = std::move(merged);
  }
  return fold_lanes(vectors.front(), [](Expr low, Expr high) { return low + high; }, block);
}

}  // namespace

TileRange::TileRange(KernelBuilder& b, const WinogradConvolution& op)
    : op_(op),
      lanes_(static_cast<int>(std::bit_ceil(static_cast<unsigned>(op.tile.back().points())))),
      lines_(plane_count(op.tile) / op.tile.back().points()),
      // Loads that start within the last line run past it.
      magnitudes_(b.reserve_scratch((lines_ + 1) * lanes_ * kSize)) {}

void TileRange::add_line(Expr piece, Expr line, const std::vector<Expr>& pixels) const {
  loop::Builder& b = line.builder();
  const int64_t count = std::ssize(pixels);
  const int64_t step = pixels.front().lanes();
  for (int64_t first = 0; first < count; first += step) {
    std::vector<Expr> group(std::min<int64_t>(step, lanes_));
    for (int64_t i = 0; i < std::ssize(group); ++i) group[i] = pixels[(first + i) % count];
    Expr sums = sums_of_lanes(std::move(group));
    const Expr place = advance(magnitudes_, (line * lanes_) + first, kSize);
    if (piece_count(op_.tile) > 1)
      sums = select(0 < piece, sums + b.load(sums.type(), place), sums);
    b.store(place, sums);
  }
}

Expr TileRange::is_too_wide(const std::vector<Expr>& outputs, Expr elements) const {
  const Expr pixel = largest_pixel();
  const Expr element = fold_lanes(elements, [](Expr x, Expr y) { return max(x, y); });
  const Expr window = smallest_window(outputs);
  // Each axis magnifies the rounding, and makes windows larger beside their pixels.
  const Expr unit = window * (transformed_axes(op_.tile) > 2 ? 0.25 : 1.0);
  const Expr outgrows_a_window =
      (unit * kLargestPixel < select(pixel < kLargestMagnitude, pixel, like(pixel, kInfinity))) |
      (unit * kLargestElement < element);
  // A small tile can have one outlier in all of its windows, where it swallows the other pixels.
  int64_t pixels = 1;
  for (size_t axis = 0; axis < op_.tile.size(); ++axis) pixels *= taps_in_every_piece(axis);
  if (pixels == 1) return outgrows_a_window;
  return outgrows_a_window | ((window * kNearlyAll < pixel) & (pixel <= window));
}

// The last piece is filled up with zeros, and the pixels under those are not in the window.
int64_t TileRange::taps_in_every_piece(size_t axis) const {
  const WinogradAxis& cut = op_.tile[axis];
  return op_.window.sizes[axis].constant() - ((cut.pieces - 1) * cut.taps);
}

// As unsigned integers, magnitudes keep their order and NaN is above them all.
Expr TileRange::largest_pixel() const {
  loop::Builder& b = magnitudes_.builder();
  const auto larger = [](Expr x, Expr y) { return apply(Opcode::MaxUnsigned, x, y); };
  const loop::Variable bits(b.integer({Scalar::I32, lanes_}, 0));
  b.loop(b.index(lines_), [&](Expr line) {
    const Expr pixels = b.load({Scalar::F32, lanes_}, advance(magnitudes_, line, lanes_ * kSize));
    bits.set(larger(bits.get(), bitcast(pixels, Scalar::I32)));
  });
  return bitcast(fold_lanes(bits.get(), larger), Scalar::F32);
}

// Infinite if every window holds a NaN.
Expr TileRange::smallest_window(const std::vector<Expr>& outputs) const {
  loop::Builder& b = magnitudes_.builder();
  const size_t last = op_.tile.size() - 1;
  std::vector<int64_t> strides(last + 1, kSize);
  for (size_t axis = last; axis-- > 0;)
    strides[axis] = strides[axis + 1] * (axis + 1 == last ? lanes_ : op_.tile[axis + 1].points());
  // The sums of a line of windows.
  const auto sum = [&](const auto& self, Expr start, size_t axis) -> Expr {
    if (axis > last) return b.load({Scalar::F32, lanes_}, start);
    Expr total = self(self, start, axis + 1);
    for (int64_t tap = 1; tap < taps_in_every_piece(axis); ++tap)
      total = total + self(self, advance(start, tap * strides[axis]), axis + 1);
    return total;
  };
  const Expr none = b.number({Scalar::F32, lanes_}, kInfinity);
  const loop::Variable smallest(none);
  const auto visit = [&](const auto& self, Expr start, size_t axis) -> void {
    // `min` gives its first operand if either is NaN.
    if (axis == last)
      return smallest.set(min(smallest.get(), min(sum(sum, start, 0), kLargestMagnitude)));
    b.loop(outputs[axis],
           [&](Expr output) { self(self, advance(start, output, strides[axis]), axis + 1); });
  };
  visit(visit, magnitudes_, 0);
  const Expr is_output =
      b.lane_numbers({Scalar::I32, lanes_}) < convert(outputs[last], Scalar::I32);
  return fold_lanes(select(is_output, smallest.get(), none),
                    [](Expr x, Expr y) { return min(x, y); });
}

}  // namespace onnxc::codegen::cpu
