#include "generators/matrix_vector.h"

#include <algorithm>

#include "generators/elementwise.h"
#include "generators/point.h"

namespace onnxc {
namespace {

using loop::Expr;
using loop::Variable;

constexpr int64_t kMostStreams = 4;
constexpr int64_t kMostSums = 12;  // In vectors.

// Adds to `totals` the products for `depth` steps of each panel.
void add_block(const Contraction& op, const Tiling& tiling, Expr left,
               const std::vector<Expr>& panels, Expr depth, Expr totals) {
  loop::Builder& b = left.builder();
  const int64_t size = element_bytes(op.dtype);
  const int64_t vector_bytes = tiling.lanes * size;
  const loop::Type vector = {memory_scalar(op.dtype), tiling.lanes};
  std::vector<Variable> sums;
  for (size_t i = 0; i < panels.size() * tiling.vectors; ++i)
    sums.emplace_back(b.number(vector, 0));
  b.loop(depth, [&](Expr k) {
    const Expr x = b.load({vector.scalar}, advance(left, k * b.index(op.depth.left_stride), size));
    auto sum = sums.begin();
    for (const Expr panel : panels) {
      const Expr step = advance(panel, k, tiling.width() * size);
      for (int64_t at = 0; at < tiling.width() * size; at += vector_bytes, ++sum)
        sum->set(dot(op.multiply_add, x, b.load(vector, advance(step, at)), sum->get()));
    }
  });
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    const Expr total = advance(totals, i * vector_bytes);
    b.store(total, sums[i].get() + b.load(vector, total));
  }
}

}  // namespace

bool suits_matrix_vector(const Contraction& op) {
  return op.packed && !op.coding &&
         std::all_of(op.taps.begin(), op.taps.end(),
                     [](const DepthAxis& tap) { return tap.extent == 1 && !tap.bound; });
}

void emit_matrix_vector(KernelBuilder& b, const Fusion& fusion, const Contraction& op,
                        const Tiling& tiling) {
  const int64_t size = element_bytes(op.dtype);
  const loop::Type vector = {memory_scalar(op.dtype), tiling.lanes};
  const int64_t width = tiling.width();
  const Dim columns = fusion.extents.back() / op.groups;
  const Dim panel_count = ceil_divide(columns, Dim(width));
  const int64_t streams = std::clamp<int64_t>(
      std::min(kMostSums / tiling.vectors, panel_count.range().max), 1, kMostStreams);
  const Expr totals = b.reserve_scratch(streams * width * size);
  const Expr depth = b.index(op.depth.extent);

  const auto emit_stretch = [&](Expr matrix, Expr first, Expr end) {
    const Coordinate batch = {op.batch, quotient(matrix, b.index(op.groups))};
    const Expr group = remainder(matrix, b.index(op.groups));
    const Expr left = advance(b.buffer(op.left.buffer),
                              offset_of(batch, fusion.extents, op.left.strides) +
                                  (group * b.index(op.left.strides.back())),
                              size);
    const Expr apart = quotient(end - first + (streams - 1), streams);
    b.loop(first, first + apart, 1, [&](Expr lowest) {
      b.loop(b.index(0), b.index(streams * width), tiling.lanes,
             [&](Expr i) { b.store(advance(totals, i, size), b.number(vector, 0)); });
      b.loop(b.index(0), depth, tiling.block_depth, [&](Expr k) {
        std::vector<Expr> panels;
        for (int64_t stream = 0; stream < streams; ++stream) {
          // A stream with no panel left reads the first one's again, from the cache.
          const Expr own = lowest + (apart * stream);
          const Expr panel = (matrix * b.index(panel_count)) + select(own < end, own, lowest);
          panels.push_back(advance(b.buffer(op.right.buffer), (panel * depth) + k, width * size));
        }
        add_block(op, tiling, advance(left, k * b.index(op.depth.left_stride), size), panels,
                  min(depth - k, tiling.block_depth), totals);
      });
      b.loop(b.index(streams), [&](Expr stream) {
        const Expr start = (lowest + (apart * stream)) * width;
        const Expr own = advance(totals, (stream * width) - start, size);
        b.when(start < end * width, [&] {
          for_each_vector(
              start, min(start + width, b.index(columns)), columns, tiling.lanes,
              [&](Expr column, Lanes lanes) {
                const Axes last = {static_cast<int>(fusion.extents.size()) - 1};
                Point point(fusion, {batch, {last, (group * b.index(columns)) + column}}, lanes);
                point.define_anchor(b.load(vector, advance(own, column, size)));
                point.store_all();
              });
        });
      });
    });
  };
  b.for_each_stretch(panel_count, kMaxExtent, emit_stretch);
}

}  // namespace onnxc
