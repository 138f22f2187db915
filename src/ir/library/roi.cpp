// RoiAlign and MaxRoiPool: they pool ROIs, boxes of an image, into a fixed number of bins.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "ir/library/families.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

// NaN in either gives NaN, as in MaxPool.
template <class Real>
Real larger(Real a, Real b) {
  return a < b || std::isnan(b) ? b : a;
}

// Along one axis of one box. They keep a wild box or attribute from running for ever.
constexpr int64_t kMaxSamples = int64_t{1} << 22;
constexpr int64_t kMaxSamplesInBin = 1024;

constexpr int64_t kRowsBetweenChecks = 16;

std::vector<Type> infer_rois(std::span<const Type> operands, const Attributes& attributes) {
  const Type& x = operands[0];
  const Type& boxes = operands[1];
  const Type& images = operands[2];
  expect_operand(
      x, x.is_tensor() && x.shape.size() == 4 && (x.dtype == DType::F32 || x.dtype == DType::F64),
      "f32 or f64 images");
  expect_operand(boxes, boxes.is_tensor() && boxes.shape.size() == 2 && boxes.dtype == x.dtype,
                 "a matrix of the images' type");
  expect_operand(images,
                 images.is_tensor() && images.shape.size() == 1 && images.dtype == DType::I64,
                 "a vector of i64");
  const int64_t samples = integer_attribute(attributes, "samples", 0);
  if (samples < 0 || samples > kMaxSamplesInBin) {
    throw Error(Kind::InvalidAttribute,
                fmt::format("the sampling ratio must be from 0 to {}, but is {}", kMaxSamplesInBin,
                            samples));
  }
  return {Type{x.dtype,
               {boxes.shape[0], x.shape[1], integer_attribute(attributes, "height"),
                integer_attribute(attributes, "width")}}};
}

// One axis of one box.
template <class Real>
struct Side {
  Real start;
  Real end;
  int64_t extent;  // Of the image.
  int64_t bins;
};

// RoiAlign: each bin is the mean or the maximum of bilinear samples on a regular grid.
template <class Real>
class SampledBins {
 public:
  SampledBins(const Side<Real>& rows, const Side<Real>& columns, const LibraryArguments& args)
      : context_(args.context),
        takes_max_(integer_attribute(args.attributes, "max", 0) != 0),
        width_(columns.extent),
        rows_(sample(rows, args.attributes)),
        columns_(sample(columns, args.attributes)) {}

  Real pool(const Real* plane, int64_t row, int64_t column) const {
    const std::vector<Tap>& ys = rows_.taps[row];
    const std::vector<Tap>& xs = columns_.taps[column];
    const int64_t samples = rows_.samples * columns_.samples;
    if (samples > kMaxSamplesInBin) context_.check_interruption();
    if (takes_max_) {
      // As in ONNX Runtime and ONNX's tests, it is the largest weighted pixel that counts.
      const bool all_inside = samples > 0 && std::ssize(ys) * std::ssize(xs) == 4 * samples;
      Real most = all_inside ? -std::numeric_limits<Real>::infinity() : 0;
      for (const Tap& y : ys) {
        for (const Tap& x : xs)
          most = larger(most, y.weight * x.weight * plane[(y.index * width_) + x.index]);
      }
      return most;
    }
    Real sum = 0;
    for (const Tap& y : ys) {
      Real row_sum = 0;
      for (const Tap& x : xs) row_sum += x.weight * plane[(y.index * width_) + x.index];
      sum += y.weight * row_sum;
    }
    return sum / static_cast<Real>(std::max<int64_t>(samples, 1));
  }

 private:
  struct Tap {
    int64_t index;
    Real weight;
  };
  struct Axis {
    int64_t samples;                     // In each bin.
    std::vector<std::vector<Tap>> taps;  // For each bin, two for each sample inside the image.
  };

  static Axis sample(const Side<Real>& side, const Attributes& attributes) {
    const bool half_pixel = integer_attribute(attributes, "half_pixel", 0) != 0;
    const Real shift = half_pixel ? 0.5 : 0;
    const Real start = side.start - shift;
    const Real length = side.end - shift - start;
    const Real step =
        (half_pixel ? length : std::max<Real>(length, 1)) / static_cast<Real>(side.bins);
    int64_t samples = integer_attribute(attributes, "samples", 0);
    if (samples > kMaxSamples / side.bins) {
      throw Error(
          Kind::LimitExceeded,
          fmt::format("a box has {} bins of {} samples along one axis, and the limit is {} samples",
                      side.bins, samples, kMaxSamples));
    }
    if (samples == 0 && step > 0) {
      if (length > kMaxSamples)
        throw Error(Kind::LimitExceeded,
                    fmt::format("a box spans {} pixels, and the limit is {}", length, kMaxSamples));
      samples = static_cast<int64_t>(std::ceil(step));
    }
    Axis axis = {samples, std::vector<std::vector<Tap>>(side.bins)};
    for (int64_t bin = 0; bin < side.bins && side.extent > 0; ++bin) {
      for (int64_t i = 0; i < samples; ++i) {
        const Real within = (static_cast<Real>(i) + Real{0.5}) * step / static_cast<Real>(samples);
        add_taps(axis.taps[bin], start + (static_cast<Real>(bin) * step) + within, side.extent);
      }
    }
    return axis;
  }

  // Up to a pixel beyond the image, a sample reads the edge.
  static void add_taps(std::vector<Tap>& taps, Real at, int64_t extent) {
    if (std::isnan(at) || at < -1 || at > static_cast<Real>(extent)) return;
    at = std::clamp<Real>(at, 0, static_cast<Real>(extent - 1));
    const int64_t below = std::min(static_cast<int64_t>(at), extent - 1);
    const Real fraction = at - static_cast<Real>(below);
    taps.push_back({below, 1 - fraction});
    taps.push_back({std::min(below + 1, extent - 1), fraction});
  }

  const RunContext& context_;
  bool takes_max_;
  int64_t width_;
  Axis rows_;
  Axis columns_;
};

// MaxRoiPool: each bin is the maximum of the whole pixels that it touches, or 0 if there are none.
template <class Real>
class WholeBins {
 public:
  WholeBins(const Side<Real>& rows, const Side<Real>& columns, const LibraryArguments&)
      : width_(columns.extent), rows_(cut(rows)), columns_(cut(columns)) {}

  Real pool(const Real* plane, int64_t row, int64_t column) const {
    const auto [top, bottom] = rows_[row];
    const auto [left, right] = columns_[column];
    if (top >= bottom || left >= right) return 0;
    Real most = -std::numeric_limits<Real>::infinity();
    for (int64_t y = top; y < bottom; ++y) {
      for (int64_t x = left; x < right; ++x) most = larger(most, plane[(y * width_) + x]);
    }
    return most;
  }

 private:
  using Spans = std::vector<std::pair<int64_t, int64_t>>;

  static Spans cut(const Side<Real>& side) {
    const Real start = std::round(side.start);
    const Real step =
        std::max<Real>(std::round(side.end) - start + 1, 1) / static_cast<Real>(side.bins);
    const auto pixel = [&](Real offset) {
      const double at = start + offset;
      return at > 0 ? static_cast<int64_t>(std::min(at, static_cast<double>(side.extent))) : 0;
    };
    Spans spans;
    for (int64_t bin = 0; bin < side.bins; ++bin) {
      spans.emplace_back(pixel(std::floor(static_cast<Real>(bin) * step)),
                         pixel(std::ceil(static_cast<Real>(bin + 1) * step)));
    }
    return spans;
  }

  int64_t width_;
  Spans rows_;
  Spans columns_;
};

template <template <class> class Bins, class Real>
Tensor pool_rois(const LibraryArguments& args) {
  const Tensor x = args.operands[0].tensor().aligned();
  const Tensor boxes = args.operands[1].tensor().aligned();
  const std::vector<int64_t> images = args.operands[2].tensor().to_integers();
  ONNXC_CHECK(boxes.size() == 4 * std::ssize(images));
  const Extents& extents = x.extents();
  const int64_t height = integer_attribute(args.attributes, "height");
  const int64_t width = integer_attribute(args.attributes, "width");
  Tensor result = Tensor::uninitialized(x.dtype(), {std::ssize(images), extents[1], height, width});
  if (result.size() == 0) return result;

  Real* next = result.mutable_elements<Real>().data();
  const Real* box = boxes.elements<Real>().data();
  for (const int64_t image : images) {
    if (image < 0 || image >= extents[0]) {
      throw Error(Kind::IndexOutOfRange,
                  fmt::format("a box is in image {}, but the batch has {}", image, extents[0]));
    }
    const Bins<Real> bins({box[1], box[3], extents[2], height}, {box[0], box[2], extents[3], width},
                          args);
    box += 4;
    for (int64_t channel = 0; channel < extents[1]; ++channel) {
      const Real* plane =
          x.elements<Real>().data() + (((image * extents[1]) + channel) * extents[2] * extents[3]);
      for (int64_t row = 0; row < height; ++row) {
        if (row % kRowsBetweenChecks == 0) args.context.check_interruption();
        for (int64_t column = 0; column < width; ++column) *next++ = bins.pool(plane, row, column);
      }
    }
  }
  return result;
}

template <template <class> class Bins>
std::vector<RuntimeValue> run_rois(const LibraryArguments& args) {
  if (args.operands[0].tensor().dtype() == DType::F64) return {pool_rois<Bins, double>(args)};
  return {pool_rois<Bins, float>(args)};
}

constexpr LibraryKernel kKernels[] = {
    {"roi_align", 3, 3, infer_rois, run_rois<SampledBins>},
    {"roi_max", 3, 3, infer_rois, run_rois<WholeBins>},
};

}  // namespace

std::span<const LibraryKernel> roi_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
