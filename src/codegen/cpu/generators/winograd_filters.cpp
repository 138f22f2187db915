// Transforms filters for Winograd's algorithm, at compile time.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/support/checked.h"
#include "base/support/thread_pool.h"
#include "codegen/cpu/generators/winograd.h"
#include "codegen/cpu/generators/winograd_transforms.h"
#include "codegen/fusion/elementwise.h"

namespace onnxc::codegen::cpu {
namespace {

using Matrix = std::vector<std::vector<double>>;

// With these, pixels whose magnitude is under 2^100 leave a factor of 2^36 for the transforms.
constexpr double kHeaviestChannel = 0x1p40;
constexpr double kLargestWeight = 0x1p32;

constexpr double kNegligible = 0x1p-12;  // Of the typical size of a weight, filter, channel or tap.
constexpr double kMostNegligibleWeights = 0.1;  // Of one filter.
constexpr double kLargestShare = 1.0 / 3;  // Of one weight in its filter. Training gives under 0.1.
constexpr float kGap = 0x1p-20F;  // Of the mean of a kernel: the taps of one filter and channel.

// Smaller weights are made several at a time.
constexpr int64_t kLargestOnOneThread = int64_t{16} << 20;
constexpr size_t kSumsAtOnce = 16;  // They stay in registers.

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

// [outer][taps][inner] to [outer][points][inner]. Returns how many it wrote.
size_t transform_axis(const Matrix& matrix, size_t inner, std::span<const double> from,
                      double* to) {
  const size_t taps = matrix.front().size();
  for (size_t start = 0; start < from.size(); start += taps * inner) {
    for (const std::vector<double>& row : matrix) {
      for (size_t first = 0; first < inner; first += kSumsAtOnce) {
        std::array<double, kSumsAtOnce> sums = {};
        for (size_t tap = 0; tap < taps; ++tap) {
          const double* values = &from[start + (tap * inner) + first];
          for (size_t i = 0; row[tap] != 0 && i < kSumsAtOnce; ++i) sums[i] += row[tap] * values[i];
        }
        to = std::ranges::copy(sums, to).out;
      }
    }
  }
  return from.size() / taps * matrix.size();
}

template <class Source, class T>
void transform_panel(const WinogradFilters& layout, int64_t first, const Source* source,
                     T* panels) {
  constexpr int64_t kPerWord = sizeof(uint32_t) / sizeof(T);
  const PanelLayout::Axis filters = layout.axes[0];
  const PanelLayout::Axis channels = layout.axes[1];
  const int64_t width = layout.width;
  const int64_t planes = plane_count(layout.tile);
  const int64_t depth = piece_count(layout.tile) * channels.extent;
  std::vector<Matrix> matrices;
  for (const WinogradAxis& axis : layout.tile)
    matrices.push_back(
        (kPerWord == 1 ? filter_transform : integer_filter_transform)(axis.points(), axis.taps));

  std::vector<std::optional<int64_t>> taps;
  const int64_t row = round_up(width, int64_t{kSumsAtOnce});
  std::vector<double> values(planes * row);
  std::vector<double> spare(values.size());
  const int64_t columns = std::min(width, filters.extent - first);
  for (int64_t k = 0; k < depth; ++k) {
    if (k % channels.extent == 0) taps = tap_offsets(layout, k / channels.extent);
    const int64_t start = (first * filters.stride) + (k % channels.extent * channels.stride);
    size_t count = taps.size() * row;
    std::fill_n(values.begin(), count, 0);
    for (int64_t column = 0; column < columns; ++column) {
      const Source* filter = source + start + (column * filters.stride);
      for (int64_t tap = 0; tap < std::ssize(taps); ++tap)
        if (const auto& offset = taps[tap]) values[(tap * row) + column] = filter[*offset];
    }
    size_t inner = row;
    for (auto matrix = matrices.rbegin(); matrix != matrices.rend(); ++matrix) {
      count = transform_axis(*matrix, inner, std::span(values).first(count), spare.data());
      values.swap(spare);
      inner *= matrix->size();
    }
    T* to = panels + (first * planes * depth) + ((k - (k % kPerWord)) * width) + (k % kPerWord);
    for (int64_t plane = 0; plane < planes; ++plane, to += depth * width)
      for (int64_t column = 0; column < width; ++column)
        to[column * kPerWord] = static_cast<T>(values[(plane * row) + column]);
  }
}

PanelLayout plain_layout(const WinogradFilters& layout) {
  return {.element_bytes = sizeof(float),
          .columns = layout.axes[0],
          .taps = {layout.axes.begin() + 2, layout.axes.end()},
          .depth = layout.axes[1],
          .width = layout.width,
          .block_depth = layout.axes[1].extent};
}

// In proportion to the sum of each channel's absolute weights. None is 0, which would hide a NaN.
void weigh_channels(const WinogradFilters& layout, std::span<const float> plain,
                    std::span<float> weights) {
  std::vector<double> sums(layout.axes[1].extent);
  for (size_t row = 0; row < plain.size() / layout.width; ++row) {
    float sum = 0;
    for (const float weight : plain.subspan(row * layout.width, layout.width))
      sum += std::abs(weight);
    sums[row % sums.size()] += sum;
  }
  const double largest = *std::max_element(sums.begin(), sums.end());
  std::fill(weights.begin(), weights.end(), 1.0F);
  for (size_t channel = 0; channel < sums.size(); ++channel)
    if (sums[channel] * kHeaviestChannel > largest)
      weights[channel] = static_cast<float>(sums[channel] * kHeaviestChannel / largest);
}

std::span<float> as_floats(std::span<std::byte> bytes) {
  return {reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float)};
}

// The sums of the absolute weights.
struct FilterSums {
  std::vector<double> filters;
  std::vector<double> channels;
  std::vector<double> taps;
  double total = 0;

  bool is_negligible(const std::vector<double>& sums, size_t i) const {
    return sums[i] * static_cast<double>(sums.size()) <= kNegligible * total;
  }
};

FilterSums sum_filters(std::span<const float> weights, size_t filters, size_t channels) {
  const size_t taps = weights.size() / filters / channels;
  FilterSums sums = {std::vector<double>(filters), std::vector<double>(channels),
                     std::vector<double>(taps)};
  std::vector<double> over_filters(channels * taps);
  for (size_t filter = 0; filter < filters; ++filter) {
    const std::span<const float> own = weights.subspan(filter * channels * taps, channels * taps);
    for (size_t i = 0; i < own.size(); ++i) over_filters[i] += std::abs(own[i]);
    sums.filters[filter] = std::transform_reduce(own.begin(), own.end(), 0.0, std::plus(),
                                                 [](float w) { return double{std::abs(w)}; });
    sums.total += sums.filters[filter];
  }
  for (size_t i = 0; i < over_filters.size(); ++i) {
    sums.channels[i / taps] += over_filters[i];
    sums.taps[i % taps] += over_filters[i];
  }
  return sums;
}

// `TileRange` leaves at least two elements in each window, and they must not both miss the weights.
bool has_gaps(std::span<const float> kernel, float negligible) {
  const float mean = std::transform_reduce(kernel.begin(), kernel.end(), 0.0F, std::plus(),
                                           [](float w) { return std::abs(w); }) /
                     static_cast<float>(kernel.size());
  return mean > negligible &&
         std::ranges::count_if(kernel, [&](float w) { return std::abs(w) < mean * kGap; }) > 1;
}

}  // namespace

bool suits_winograd(const Tensor& filters) {
  const Tensor aligned = filters.aligned();
  const std::span<const float> weights = aligned.elements<float>();
  const FilterSums sums = sum_filters(weights, filters.extents()[0], filters.extents()[1]);
  const size_t taps = sums.taps.size();
  for (size_t tap = 0; tap < taps; ++tap)
    if (sums.is_negligible(sums.taps, tap)) return false;

  // Training leaves whole filters and channels unused. They mix nothing into the others.
  std::vector<float> shares;  // Of a filter's sum, below which a weight is negligible.
  for (size_t channel = 0; channel < sums.channels.size(); ++channel) {
    const double share = sums.channels[channel] / sums.total / static_cast<double>(taps);
    shares.insert(
        shares.end(), taps,
        sums.is_negligible(sums.channels, channel) ? 0 : static_cast<float>(share * kNegligible));
  }
  const auto used = std::count_if(shares.begin(), shares.end(), [](float s) { return s > 0; });
  for (size_t filter = 0; filter < sums.filters.size(); ++filter) {
    if (!std::isfinite(sums.filters[filter]) || sums.filters[filter] > kLargestWeight) return false;
    if (sums.is_negligible(sums.filters, filter)) continue;
    const auto sum = static_cast<float>(sums.filters[filter]);
    const std::span<const float> own = weights.subspan(filter * shares.size(), shares.size());
    // All outputs of a tile take on the rounding of a dominant weight, also where it meets a 0.
    const auto most = static_cast<float>(sum * kLargestShare);
    int negligible = 0;
    int dominant = 0;
    for (size_t i = 0; i < own.size(); ++i) {
      negligible += std::abs(own[i]) < sum * shares[i] ? 1 : 0;
      dominant += std::abs(own[i]) > most ? 1 : 0;
    }
    if (dominant > 0 || negligible > kMostNegligibleWeights * static_cast<double>(used))
      return false;
    for (size_t i = 0; negligible > 1 && i < own.size(); i += taps)
      if (shares[i] > 0 && has_gaps(own.subspan(i, taps), sum * shares[i])) return false;
  }
  return true;
}

int64_t WinogradFilters::plain_filters_offset() const {
  return round_up(axes[0].extent, width) * axes[1].extent * plane_count(tile) * piece_count(tile) *
         element_bytes(dtype);
}

int64_t WinogradFilters::channel_weights_offset() const {
  return plain_filters_offset() + (is_float(dtype) ? plain_layout(*this).bytes() : 0);
}

int64_t WinogradFilters::bytes() const {
  return channel_weights_offset() +
         (is_float(dtype) ? round_up(axes[1].extent, width) * element_bytes(dtype) : 0);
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
  const bool is_float = layout.dtype == DType::F32;
  // The first filter of each panel; before them all, the plain filters.
  std::vector<std::optional<int64_t>> tasks(is_float ? 1 : 0);
  for (int64_t first = 0; first < layout.axes[0].extent; first += layout.width)
    tasks.emplace_back(first);
  ThreadPool pool(std::ssize(to) > kLargestOnOneThread ? available_threads() : 1);
  share_out(pool, tasks, [&](const std::optional<int64_t>& first) {
    if (!first) {
      const PanelLayout plain = plain_layout(layout);
      const std::span<std::byte> panels = to.subspan(layout.plain_filters_offset(), plain.bytes());
      pack_panels(plain, {filters.bytes(), -layout.offset, filters.size()}, panels);
      weigh_channels(layout, as_floats(panels),
                     as_floats(to.subspan(layout.channel_weights_offset())));
    } else if (is_float) {
      transform_panel(layout, *first, filters.elements<float>().data(), as_floats(to).data());
    } else if (filters.dtype() == DType::I8) {
      transform_panel(layout, *first, filters.elements<int8_t>().data(),
                      reinterpret_cast<int16_t*>(to.data()));
    } else {
      transform_panel(layout, *first, filters.elements<int16_t>().data(),
                      reinterpret_cast<int16_t*>(to.data()));
    }
  });
}

}  // namespace onnxc::codegen::cpu
