#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/support/checked.h"
#include "codegen/cpu/generators/contraction.h"
#include "codegen/fusion/elementwise.h"

namespace onnxc::codegen::cpu {
namespace {

using Axis = PanelLayout::Axis;

constexpr int64_t kColumnsAtOnce = 8;

// The offset of every position in `axes`, in row-major order.
std::vector<int64_t> offsets_of(const std::vector<Axis>& axes) {
  std::vector<int64_t> offsets = {0};
  for (const Axis& axis : axes) {
    std::vector<int64_t> finer;
    for (const int64_t offset : offsets)
      for (int64_t i = 0; i < axis.extent; ++i) finer.push_back(offset + (i * axis.stride));
    offsets = std::move(finer);
  }
  return offsets;
}

template <int64_t kBytes>
void copy_words(std::byte* to, const std::byte* from, Axis columns, Axis parts) {
  for (int64_t column = 0; column < columns.extent; ++column)
    for (int64_t part = 0; part < parts.extent; ++part, to += kBytes)
      std::memcpy(to, from + ((column * columns.stride + part * parts.stride) * kBytes), kBytes);
}

// One step of depth.
void copy_row(std::byte* to, const std::byte* from, Axis columns, const PanelLayout& layout) {
  if (columns.stride == 1 && layout.parts.extent == 1) {
    std::memcpy(to, from, columns.extent * layout.element_bytes);
    return;
  }
  constexpr std::array kByLogOfSize = {copy_words<1>, copy_words<2>, copy_words<4>, copy_words<8>};
  kByLogOfSize.at(std::countr_zero(static_cast<uint64_t>(layout.element_bytes)))(to, from, columns,
                                                                                 layout.parts);
}

// Rows of floats whose columns lie far apart. All columns at once would evict each other's cache
// lines, so it takes a few at a time.
void transpose_rows(const PanelLayout& layout, const std::byte* from,
                    const std::vector<int64_t>& rows, std::byte* to) {
  constexpr int64_t kSize = sizeof(float);
  const int64_t step = layout.columns.stride * kSize;
  for (int64_t first = 0; first < layout.width; first += kColumnsAtOnce) {
    std::byte* place = to + (first * kSize);
    for (const int64_t row : rows) {
      for (int64_t i = 0; i < kColumnsAtOnce; ++i)
        std::memcpy(place + (i * kSize), from + (row * kSize) + ((first + i) * step), kSize);
      place += layout.width * kSize;
    }
  }
}

// One row of a panel, from element `start` on, as far as `source` holds it.
void pack_row(const PanelLayout& layout, const PanelSource& source, int64_t start, int64_t columns,
              std::byte* to) {
  const int64_t size = layout.element_bytes;
  const Axis across = {columns, layout.columns.stride};
  const Axis parts = layout.parts;
  const int64_t first = start - source.first;
  int64_t lowest = first;
  int64_t highest = first;
  for (const Axis axis : {across, parts})
    (axis.stride < 0 ? lowest : highest) += (axis.extent - 1) * axis.stride;
  if (highest < 0 || lowest >= source.count) return;

  const int64_t word = size * parts.extent;
  std::fill(to + (columns * word), to + (layout.width * word), std::byte{0});
  if (lowest >= 0 && highest < source.count)
    return copy_row(to, source.bytes + (first * size), across, layout);
  for (const int64_t offset : offsets_of({across, parts})) {
    const int64_t at = first + offset;
    if (at >= 0 && at < source.count) std::memcpy(to, source.bytes + (at * size), size);
    to += size;
  }
}

}  // namespace

int64_t PanelLayout::bytes() const {
  int64_t total = checked_multiply(round_up(columns.extent, width) * parts.extent * element_bytes,
                                   depth.extent);
  for (const auto* axes : {&outer, &taps})
    for (const Axis& axis : *axes) total = checked_multiply(total, axis.extent);
  return total;
}

std::vector<int64_t> PanelLayout::key() const {
  std::vector<int64_t> key = {width, block_depth, std::ssize(outer)};
  for (const auto& axes : {outer, taps, {columns, depth, parts}})
    for (const Axis& axis : axes) key.insert(key.end(), {axis.extent, axis.stride});
  return key;
}

PanelLayout panel_layout(const Fusion& fusion, const Contraction& op, const Tiling& tiling,
                         DType stored, Axis parts) {
  const auto axis = [](Dim extent, Dim stride) {
    return Axis{extent.constant(), stride.constant()};
  };
  PanelLayout layout = {.element_bytes = element_bytes(stored),
                        .parts = parts,
                        .width = tiling.width(),
                        .block_depth = tiling.block_depth};
  const Dim columns = fusion.extents.back() / op.groups;
  for (const int batch : op.batch)
    layout.outer.push_back(axis(fusion.extents[batch], op.right.strides[batch]));
  layout.outer.push_back(axis(op.groups, columns * op.right.strides.back()));
  layout.columns = axis(columns, op.right.strides.back());
  for (const DepthAxis& tap : op.taps) layout.taps.push_back(axis(tap.extent, tap.right_stride));
  layout.depth = axis(op.depth.extent, op.depth.right_stride);
  return layout;
}

void pack_panels(const PanelLayout& layout, const PanelSource& source,
                 std::span<std::byte> panels) {
  if (panels.empty()) return;
  const int64_t word = layout.element_bytes * layout.parts.extent;
  std::vector<int64_t> rows;  // Of a panel: where each begins in the source.
  const std::vector<int64_t> taps = offsets_of(layout.taps);
  for (int64_t block = 0; block < layout.depth.extent; block += layout.block_depth)
    for (const int64_t tap : taps)
      for (int64_t k = block; k < std::min(block + layout.block_depth, layout.depth.extent); ++k)
        rows.push_back(tap + (k * layout.depth.stride));
  const auto [lowest, highest] = std::ranges::minmax(rows);
  const bool transposes = layout.element_bytes == sizeof(float) && layout.parts.extent == 1 &&
                          layout.columns.stride > 1 && layout.width % kColumnsAtOnce == 0;
  std::byte* to = panels.data();
  const auto pack_panel = [&](int64_t start, int64_t columns) {
    const int64_t first = start - source.first;
    if (transposes && columns == layout.width && first + lowest >= 0 &&
        first + highest + ((columns - 1) * layout.columns.stride) < source.count) {
      transpose_rows(layout, source.bytes + (first * word), rows, to);
    } else {
      for (int64_t i = 0; i < std::ssize(rows); ++i)
        pack_row(layout, source, start + rows[i], columns, to + (i * layout.width * word));
    }
    to += std::ssize(rows) * layout.width * word;
  };
  for (const int64_t outer : offsets_of(layout.outer)) {
    for (int64_t column = 0; column < layout.columns.extent; column += layout.width)
      pack_panel(outer + (column * layout.columns.stride),
                 std::min(layout.width, layout.columns.extent - column));
  }
  ONNXC_CHECK(to == panels.data() + panels.size());
}

}  // namespace onnxc::codegen::cpu
