#include <algorithm>
#include <cstring>

#include "generators/contraction.h"
#include "generators/elementwise.h"
#include "support/checked.h"

namespace onnxc {
namespace {

using Axis = PanelLayout::Axis;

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

void copy_columns(std::byte* to, const std::byte* from, int64_t count, int64_t stride,
                  int64_t size) {
  if (stride == 1) {
    std::memcpy(to, from, count * size);
  } else if (size == 4) {  // A copy of constant size is one move.
    for (int64_t i = 0; i < count; ++i) std::memcpy(to + (i * 4), from + (i * stride * 4), 4);
  } else {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(to + (i * size), from + (i * stride * size), size);
  }
}

}  // namespace

int64_t PanelLayout::bytes() const {
  int64_t total = checked_multiply(round_up(columns.extent, width) * element_bytes, depth.extent);
  for (const auto* axes : {&outer, &taps})
    for (const Axis& axis : *axes) total = checked_multiply(total, axis.extent);
  return total;
}

std::vector<int64_t> PanelLayout::key() const {
  std::vector<int64_t> key = {width, block_depth, std::ssize(outer)};
  for (const auto& axes : {outer, taps, {columns, depth}})
    for (const Axis& axis : axes) key.insert(key.end(), {axis.extent, axis.stride});
  return key;
}

std::optional<PanelLayout> panel_layout(const Fusion& fusion, const Contraction& op,
                                        const Tiling& tiling) {
  bool is_static = true;
  const auto axis = [&](Dim extent, Dim stride) {
    is_static = is_static && extent.is_constant() && stride.is_constant();
    return is_static ? Axis{extent.constant(), stride.constant()} : Axis{};
  };
  PanelLayout layout = {.element_bytes = element_bytes(op.dtype),
                        .width = tiling.width(),
                        .block_depth = tiling.block_depth};
  const Dim columns = fusion.extents.back() / op.groups;
  for (const int batch : op.batch)
    layout.outer.push_back(axis(fusion.extents[batch], op.right.strides[batch]));
  layout.outer.push_back(axis(op.groups, columns * op.right.strides.back()));
  layout.columns = axis(columns, op.right.strides.back());
  for (const DepthAxis& tap : op.taps) layout.taps.push_back(axis(tap.extent, tap.right_stride));
  layout.depth = axis(op.depth.extent, op.depth.right_stride);
  return is_static ? std::optional(layout) : std::nullopt;
}

void pack_panels(const PanelLayout& layout, const std::byte* source, std::span<std::byte> panels) {
  if (panels.empty()) return;
  const int64_t size = layout.element_bytes;
  const std::vector<int64_t> taps = offsets_of(layout.taps);
  std::byte* to = panels.data();
  const auto pack_panel = [&](int64_t start, int64_t columns) {
    for (int64_t block = 0; block < layout.depth.extent; block += layout.block_depth) {
      const int64_t end = std::min(block + layout.block_depth, layout.depth.extent);
      for (const int64_t tap : taps) {
        for (int64_t k = block; k < end; ++k, to += layout.width * size) {
          copy_columns(to, source + ((start + tap + k * layout.depth.stride) * size), columns,
                       layout.columns.stride, size);
          std::fill(to + (columns * size), to + (layout.width * size), std::byte{0});
        }
      }
    }
  };
  for (const int64_t outer : offsets_of(layout.outer)) {
    for (int64_t column = 0; column < layout.columns.extent; column += layout.width)
      pack_panel(outer + (column * layout.columns.stride),
                 std::min(layout.width, layout.columns.extent - column));
  }
  ONNXC_CHECK(to == panels.data() + panels.size());
}

}  // namespace onnxc
