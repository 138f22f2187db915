// Transforms filters for Winograd's algorithm, at compile time.
#include <algorithm>
#include <utility>

#include "generators/elementwise.h"
#include "generators/winograd.h"
#include "generators/winograd_transforms.h"
#include "support/checked.h"

namespace onnxc {
namespace {

using Matrix = std::vector<std::vector<double>>;

// Where the taps of one piece lie, in row-major order. Those past the filter's end are zeros.
std::vector<std::optional<int64_t>> tap_offsets(const WinogradFilters& layout, int64_t piece) {
  std::vector<std::optional<int64_t>> offsets = {layout.offset};
  int64_t inner_pieces = piece_count(layout.tile);
  for (size_t axis = 0; axis < layout.tile.size(); ++axis) {
    const WinogradAxis& cut = layout.tile[axis];
    const PanelLayout::Axis& filter = layout.axes[axis + 2];
    inner_pieces /= cut.pieces;
    const int64_t first = piece / inner_pieces % cut.pieces * cut.taps;
    std::vector<std::optional<int64_t>> finer;
    for (const std::optional<int64_t>& offset : offsets) {
      for (int64_t tap = first; tap < first + cut.taps; ++tap) {
        finer.emplace_back();
        if (offset && tap < filter.extent) finer.back() = *offset + (tap * filter.stride);
      }
    }
    offsets = std::move(finer);
  }
  return offsets;
}

// [outer][taps][inner] to [outer][points][inner].
void transform_axis(const Matrix& matrix, size_t inner, const std::vector<double>& from,
                    std::vector<double>& to) {
  const size_t taps = matrix.front().size();
  to.assign(from.size() / taps * matrix.size(), 0);
  double* result = to.data();
  for (size_t start = 0; start < from.size(); start += taps * inner) {
    for (const std::vector<double>& row : matrix) {
      for (size_t tap = 0; tap < taps; ++tap) {
        const double factor = row[tap];
        const double* values = &from[start + (tap * inner)];
        for (size_t i = 0; factor != 0 && i < inner; ++i) result[i] += factor * values[i];
      }
      result += inner;
    }
  }
}

template <class T>
void transform_as(const WinogradFilters& layout, const T* source, T* panels) {
  constexpr int64_t kPerWord = sizeof(uint32_t) / sizeof(T);
  const double scale = kPerWord == 1 ? 1 : 1 << transformed_axes(layout.tile);
  const PanelLayout::Axis filters = layout.axes[0];
  const PanelLayout::Axis channels = layout.axes[1];
  const int64_t width = layout.width;
  const int64_t planes = plane_count(layout.tile);
  const int64_t depth = piece_count(layout.tile) * channels.extent;
  std::vector<Matrix> matrices;
  for (const WinogradAxis& axis : layout.tile)
    matrices.push_back(filter_transform(axis.points(), axis.taps));

  std::vector<std::optional<int64_t>> taps;
  std::vector<double> values;
  std::vector<double> spare;
  for (int64_t first = 0; first < filters.extent; first += width) {
    const int64_t columns = std::min(width, filters.extent - first);
    for (int64_t k = 0; k < depth; ++k) {
      if (k % channels.extent == 0) taps = tap_offsets(layout, k / channels.extent);
      const int64_t start = (first * filters.stride) + (k % channels.extent * channels.stride);
      values.assign(taps.size() * width, 0);
      double* row = values.data();
      for (const std::optional<int64_t>& tap : taps) {
        for (int64_t column = 0; tap && column < columns; ++column)
          row[column] = source[start + *tap + (column * filters.stride)] * scale;
        row += width;
      }
      size_t inner = width;
      for (auto matrix = matrices.rbegin(); matrix != matrices.rend(); ++matrix) {
        transform_axis(*matrix, inner, values, spare);
        values.swap(spare);
        inner *= matrix->size();
      }
      T* to = panels + (first * planes * depth) + ((k - (k % kPerWord)) * width) + (k % kPerWord);
      for (int64_t plane = 0; plane < planes; ++plane, to += depth * width)
        for (int64_t column = 0; column < width; ++column)
          to[column * kPerWord] = static_cast<T>(values[(plane * width) + column]);
    }
  }
}

}  // namespace

int64_t WinogradFilters::bytes() const {
  return round_up(axes[0].extent, width) * axes[1].extent * plane_count(tile) * piece_count(tile) *
         element_bytes(dtype);
}

std::vector<int64_t> WinogradFilters::key() const {
  std::vector<int64_t> key = {0, width, offset};  // No other form's key begins with 0.
  for (const WinogradAxis& axis : tile) key.insert(key.end(), {axis.outputs, axis.taps});
  for (const PanelLayout::Axis& axis : axes) key.insert(key.end(), {axis.extent, axis.stride});
  return key;
}

void transform_filters(const WinogradFilters& layout, const Tensor& tensor,
                       std::span<std::byte> to) {
  const Tensor filters = tensor.aligned();  // A model file holds them at any address.
  if (layout.dtype == DType::F32) {
    transform_as(layout, filters.elements<float>().data(), reinterpret_cast<float*>(to.data()));
  } else {
    transform_as(layout, filters.elements<int16_t>().data(), reinterpret_cast<int16_t*>(to.data()));
  }
}

}  // namespace onnxc
