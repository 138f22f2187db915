#include "api/tune/calibration.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "base/support/text.h"
#include "opt/precision/rounded_weights.h"

namespace onnxc::api::tuning {
namespace {

using Numbers = std::vector<double>;  // One for each channel.

constexpr double kInt7Error = 3.5;     // Of weights, over that in Int8.
constexpr double kWorthFactors = 0.9;  // They must bring the error down to this share.
constexpr double kWidestFactor = 1e4;  // Over or under the median one.

double sum_of(const Numbers& numbers) {
  double sum = 0;
  for (const double x : numbers) sum += x;
  return sum;
}

double quantile(Numbers numbers, double share) {
  const auto place = numbers.begin() + std::lround(share * static_cast<double>(numbers.size() - 1));
  std::ranges::nth_element(numbers, place);
  return *place;
}

// Positive, even where most are zero.
double typical(const Numbers& numbers) {
  return std::max({quantile(numbers, 0.5), 0.01 * sum_of(numbers) / std::ssize(numbers), 1e-30});
}

// The weights of a group, each layer's scaled to a sum of squares of 1.
struct Weights {
  struct Column {
    size_t first = 0;            // The first channel that it reads.
    std::vector<float> largest;  // Over the taps of each.
    double count = 0;            // The columns that it stands for, times their taps.
  };

  Weights(const Group& group, std::span<const Layer> layers, size_t channels) : squares(channels) {
    for (const size_t layer : group.layers) add(layers[layer]);
  }

  void add(const Layer& layer) {
    constexpr int64_t kEnoughColumns = 96;
    const auto* convolution = layer.contraction.as<Convolution>();
    const int64_t parts = convolution != nullptr ? convolution->groups : 1;
    const int64_t channels = std::ssize(squares) / parts;
    const int64_t taps = layer.depth().constant() / channels;
    const int64_t count = product(layer.weights().shape()).constant() / layer.depth().constant();
    const int64_t stride = parts > 1 ? 1 : std::max<int64_t>(count / kEnoughColumns, 1);
    const size_t first_column = columns.size();
    Numbers own(squares.size());
    opt::for_each_column(layer, stride, [&](int64_t index, std::span<const float> weights) {
      Column& column =
          columns.emplace_back(index / (count / parts) * channels, std::vector<float>(channels),
                               static_cast<double>(taps));
      const float* w = weights.data();
      float* largest = column.largest.data();
      double* sums = own.data() + column.first;
      for (int64_t c = 0; c < channels; ++c) {
        for (const float* end = w + taps; w != end; ++w) {
          sums[c] += static_cast<double>(*w) * *w;
          if (std::fabs(*w) > largest[c]) largest[c] = std::fabs(*w);
        }
      }
    });
    const double total = std::max(sum_of(own), 1e-60);
    for (size_t c = 0; c < own.size(); ++c) squares[c] += own[c] / total;
    for (Column& column : std::span(columns).subspan(first_column)) column.count /= total;
  }

  // The squared error of rounding them to 8 bits, once the input's means are corrected for.
  double error(const Numbers& factors, const Numbers& variances) const {
    Numbers reciprocals;
    Numbers energies = {0};  // Of the channels before each.
    for (size_t c = 0; c < factors.size(); ++c) {
      reciprocals.push_back(1 / factors[c]);
      energies.push_back(energies.back() + (factors[c] * factors[c] * variances[c]));
    }
    double sum = 0;
    for (const Column& column : columns) {
      const size_t channels = column.largest.size();
      const float* largest = column.largest.data();
      const double* reciprocal = reciprocals.data() + column.first;
      double most = 0;
      for (size_t c = 0; c < channels; ++c)
        if (largest[c] * reciprocal[c] > most) most = largest[c] * reciprocal[c];
      sum +=
          column.count * most * most * (energies[column.first + channels] - energies[column.first]);
    }
    return sum / (127 * 127 * 12);
  }

  Numbers squares;
  std::vector<Column> columns;  // Some, evenly spread.
};

// Tries factors, and keeps the best.
class Fit {
 public:
  Fit(const Weights& weights, const Statistics& statistics, double weights_importance)
      : exposures(weights.squares), weights_(weights), weights_importance_(weights_importance) {
    const auto rows = static_cast<double>(statistics.rows);
    for (size_t c = 0; c < statistics.sums.size(); ++c) {
      means.push_back(statistics.sums[c] / rows);
      const double square = statistics.squares[c] / rows;
      variances.push_back(std::max(square - (means[c] * means[c]), 1e-6 * square));
    }
  }

  // (weights' magnitude)^a / (the square root of `squares`)^b. A channel that the samples have
  // hardly stirred may be stirred by others, so none counts as much quieter than most.
  Numbers balance(double a, const Numbers& squares, double b) const {
    const double least_weight = 0.01 * typical(weights_.squares);
    const double least_square = 0.1 * typical(squares);
    Numbers factors;
    for (size_t c = 0; c < squares.size(); ++c) {
      factors.push_back(std::pow(weights_.squares[c] + least_weight, a / 2) /
                        std::pow(squares[c] + least_square, b / 2));
    }
    return factors;
  }

  // The input times the factors spans the root of `squared_span`. The first to be tried are all 1.
  void consider(const Numbers& factors, double squared_span) {
    double exposure = 0;
    for (size_t c = 0; c < factors.size(); ++c)
      exposure += exposures[c] / (factors[c] * factors[c]);
    const double of_input = exposure * squared_span / (255 * 255 * 12);
    const double of_weights = weights_.error(factors, variances);
    const double error = of_input + (weights_importance_ * of_weights);
    if (to_beat_ && !(error < *to_beat_)) return;
    if (to_beat_) best = factors;
    to_beat_ = to_beat_ ? error : kWorthFactors * error;
    if (error > 0) weights_share = of_weights / (of_input + of_weights);
  }

  Numbers means;
  Numbers variances;
  Numbers exposures;  // How much each channel's noise counts.
  Numbers best;       // Empty if none are worth their while.
  double weights_share = 0.5;

 private:
  const Weights& weights_;
  double weights_importance_;
  std::optional<double> to_beat_;
};

std::vector<float> short_factors(const Numbers& factors) {
  if (factors.empty()) return {};
  const double median = quantile(factors, 0.5);
  std::vector<float> result;
  for (const double factor : factors)
    result.push_back(shortened(std::clamp(factor / median, 1 / kWidestFactor, kWidestFactor), 2));
  return result;
}

// To a few hundredths of a channel's deviation.
std::vector<float> short_means(const Fit& fit) {
  std::vector<float> result;
  for (size_t c = 0; c < fit.means.size(); ++c) {
    const double size = std::abs(fit.means[c]) / std::sqrt(fit.variances[c]);
    const int digits = size > 10 ? 4 : size > 1 ? 3 : size > 0.1 ? 2 : 1;
    result.push_back(size > 0.01 ? shortened(fit.means[c], digits) : 0);
  }
  return result;
}

// The mean over some rows, each of which a run scales by its own range.
double squared_row_span(const std::vector<float>& rows, const Numbers& means,
                        const Numbers& factors) {
  const size_t channels = means.size();
  const double* mean = means.data();
  const double* factor = factors.data();
  double sum = 0;
  for (const float *row = rows.data(), *end = row + rows.size(); row != end; row += channels) {
    double least = 0;
    double most = 0;
    for (size_t c = 0; c < channels; ++c) {
      const double x = (row[c] - mean[c]) * factor[c];
      if (x < least) least = x;
      if (x > most) most = x;
    }
    sum += (most - least) * (most - least);
  }
  return sum * static_cast<double>(channels) / static_cast<double>(rows.size());
}

opt::Calibration fit_rows(Fit& fit, const Statistics& statistics) {
  constexpr std::pair<double, double> kPowers[] = {{0, 0},      {0.25, 0.25}, {0.5, 0.5},
                                                   {0.25, 0.5}, {0.5, 0.25},  {0.5, 0.75}};
  for (const auto& [of_weights, of_input] : kPowers) {
    const Numbers factors = fit.balance(of_weights, fit.variances, of_input);
    fit.consider(factors, squared_row_span(statistics.some_rows, fit.means, factors));
  }
  return {.factors = short_factors(fit.best), .means = short_means(fit)};
}

// How far each channel's range should reach. A sample's extreme has a Gumbel tail, and the limit
// lies where what is clipped costs as much as wider steps would. With few pixels to a sample that
// is beyond all that was seen, and a channel that was quiet may yet be as loud as the others.
Numbers limits_of(const Extremes& extremes, const Statistics& statistics) {
  constexpr double kClippedOverRounded = 6 * 255 * 255 * 6;  // Three pixels, of twice the scale.
  constexpr double kMostHeadroom = 1.25;
  const auto samples = static_cast<double>(statistics.samples);
  const double pixels = static_cast<double>(statistics.rows) / samples;
  const double least = quantile(extremes.most, 0.5) * std::min(1.0, 4 / std::sqrt(pixels));
  const double ceiling = extremes.overall * (extremes.samples_at_overall > 1 ? 1 : kMostHeadroom);
  Numbers limits;
  for (size_t c = 0; c < extremes.most.size(); ++c) {
    const double seen = extremes.most[c];
    const double mean = extremes.sums[c] / samples;
    const double scale =
        0.78 * std::sqrt(std::max((extremes.squares[c] / samples) - (mean * mean), 0.0));
    const double odds = seen > 0 ? kClippedOverRounded * scale / (pixels * seen) : 0;
    const double reach = mean + (scale * std::log(std::max(odds, 1.0)));
    limits.push_back(std::min(std::max({seen, reach, least}), ceiling));
  }
  return limits;
}

opt::Calibration fit_range(Fit& fit, const Statistics& statistics, bool has_other_readers) {
  const Numbers above = limits_of(statistics.above, statistics);
  const Numbers below = limits_of(statistics.below, statistics);
  const size_t channels = above.size();
  const auto range_of = [&](const auto& factors) {
    std::pair<double, double> range;
    for (size_t c = 0; c < channels; ++c) {
      const double factor = factors.empty() ? 1 : factors[c];
      range = {std::max(range.first, factor * below[c]), std::max(range.second, factor * above[c])};
    }
    return range;
  };
  const auto consider = [&](const Numbers& factors) {
    const auto [down, up] = range_of(factors);
    fit.consider(factors, (down + up) * (down + up));
  };

  // Each channel's reach, where both sides of the mean channel count as 1.
  const double all_above = std::max(sum_of(above), 1e-30);
  const double all_below = std::max(sum_of(below), 1e-30);
  const double mean_exposure = sum_of(fit.exposures) / static_cast<double>(channels);
  Numbers squared_reaches;
  for (size_t c = 0; c < channels; ++c) {
    squared_reaches.push_back(std::pow(std::max(above[c] / all_above, below[c] / all_below), 2));
    if (has_other_readers) fit.exposures[c] += mean_exposure;
    // Zeros are exact, and after a ReLU this is about the share of all else.
    const double square = fit.means[c] * fit.means[c];
    if (below[c] == 0 && square > 0)
      fit.exposures[c] *= std::min(1.0, 2 * square / (square + fit.variances[c]));
  }
  const double least_squared_reach = 1e-4 * typical(squared_reaches);
  for (double& each : squared_reaches) each = std::max(each, least_squared_reach);

  // A smooth balance, but that the channels that would reach furthest only fill the range.
  const Numbers ones(channels, 1);
  consider(ones);
  for (const Numbers& balance :
       {ones, fit.balance(0.5, fit.variances, 0.5), fit.balance(0.5, squared_reaches, 0.5)}) {
    Numbers reaches;
    for (size_t c = 0; c < channels; ++c)
      reaches.push_back(balance[c] * std::sqrt(squared_reaches[c]));
    for (const double share : {1.0, 0.97, 0.85, 0.5, 0.0}) {
      const double cap = quantile(reaches, share);
      Numbers factors = balance;
      for (size_t c = 0; c < channels; ++c) factors[c] *= std::min(1.0, cap / reaches[c]);
      consider(factors);
    }
  }
  opt::Calibration calibration = {.factors = short_factors(fit.best), .means = short_means(fit)};
  const auto [down, up] = range_of(calibration.factors);
  calibration.range = {down == 0 ? 0 : -shortened(down, 3, true), shortened(up, 3, true)};
  return calibration;
}

// Where an image has shrunk to a few pixels, a channel stands for a class or an object, and is far
// louder for one that no sample had. Such a layer measures its range while running, if it does so
// much with each input that this costs little. A model that clips its values needs neither.
void allow_for_surprises(opt::Calibration& calibration, const Statistics& statistics,
                         const Layer& layer) {
  constexpr int64_t kFewPixels = 100;
  constexpr int64_t kManyUsesOfInput = 256;
  constexpr double kHeadroom = 1.6;
  if (statistics.rows > kFewPixels * statistics.samples || statistics.above.samples_at_overall > 1)
    return;
  const int64_t weights = product(layer.weights().shape()).constant();
  const auto [least, most] = calibration.range.value();
  calibration.range = {shortened(kHeadroom * least, 3), shortened(kHeadroom * most, 3)};
  if (weights >= kManyUsesOfInput * std::ssize(calibration.means)) calibration.range.reset();
}

}  // namespace

float shortened(double x, int digits, bool outwards) {
  const auto nearest = [&](double number) {
    return parse_number<float>(fmt::format("{:.{}e}", number, digits - 1)).value_or(0);
  };
  const float result = nearest(x);
  if (!outwards || std::abs(result) >= std::abs(x) || result == 0) return result;
  const double unit = std::pow(10, std::floor(std::log10(std::abs(x))) - digits + 1);
  return nearest(result + std::copysign(unit, x));
}

void calibrate(Group& group, std::span<const Layer> layers, const Statistics& statistics,
               Precision bytes) {
  constexpr double kLargestSquare = 1e36;
  if (statistics.samples == 0 || !(sum_of(statistics.squares) < kLargestSquare)) return;
  const Weights weights(group, layers, statistics.sums.size());
  if (!std::isfinite(sum_of(weights.squares))) return;
  const bool has_pixels = group.kind == Layer::Kind::Convolution;
  // A weight errs alike at every pixel, so pooling does not average that out.
  Fit fit(weights, statistics, (has_pixels ? 2 : 1) * (bytes == Precision::Int7 ? kInt7Error : 1));
  opt::Calibration calibration =
      has_pixels ? fit_range(fit, statistics, group.has_other_readers) : fit_rows(fit, statistics);
  if (has_pixels) allow_for_surprises(calibration, statistics, layers[group.layers.front()]);
  group.calibration = std::make_shared<const opt::Calibration>(std::move(calibration));
  group.rows = statistics.rows / statistics.samples;
  group.weights_share = fit.weights_share;
}

double relative_error(const Group& group, Precision precision) {
  const double share = group.weights_share;
  switch (precision) {
    case Precision::F32:
      return 0;
    case Precision::Tf32:
    case Precision::F16:
      return 0.001;
    case Precision::Bf16:
      return 0.04;
    case Precision::Int8Weights:
      return std::clamp(share, 0.05, 0.95);
    case Precision::Int8:
      return 1;
    case Precision::Int7:
      return 1 + ((kInt7Error - 1) * share);
    case Precision::Int4Weights:
      return 10 + (100 * share);
  }
  ONNXC_UNREACHABLE();
}

}  // namespace onnxc::api::tuning
