#include "opt/precision/rounded_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <vector>

#include "base/support/interruption.h"
#include "base/tensor/rows.h"
#include "ir/evaluator/evaluate.h"
#include "opt/precision/int7.h"

namespace onnxc::opt {
namespace {

constexpr int64_t kColumnsAtOnce = 32;  // Two cache lines of a matrix that has its depth first.
constexpr float kLeastScale = 0x1p-100F;
constexpr int kLanes = 8;  // Loops of this length become vector code.

// Halves go to even. It holds up to 2^22, and needs no call.
float to_nearest(float x) { return (x + 0x1.8p23F) - 0x1.8p23F; }

// The weights of each output channel in turn, wherever the model has them.
class Columns {
 public:
  explicit Columns(const Layer& layer) : depth_(layer.depth().constant()) {
    Value stored = layer.weights();
    if (layer.kind == Layer::Kind::MatMul) {
      const Shape matrix = {stored.dim(-2), stored.dim(-1)};
      if (stored.op() == Op::Reshape && stored.operand(0).shape() == matrix)
        stored = stored.operand(0);
      const auto* transpose = stored.as<Transpose>();
      is_depth_first_ = transpose == nullptr || transpose->order != Axes{1, 0};
      if (!is_depth_first_) stored = stored.operand(0);
    }
    weights_ = evaluate_constant(stored.graph(), stored.id());
    count_ = weights_.size() / depth_;
    buffer_.resize(std::min(kColumnsAtOnce, count_) * depth_);
  }

  int64_t count() const { return count_; }

  // To be asked for in order.
  std::span<float> at(int64_t column) {
    const int64_t place = column % kColumnsAtOnce;
    if (place == 0) read(column, std::min(kColumnsAtOnce, count_ - column));
    return std::span(buffer_).subspan(place * depth_, depth_);
  }

 private:
  void read(int64_t first, int64_t count) {
    check_interruption();
    if (!is_depth_first_)
      return read_row(weights_, first * depth_, std::span(buffer_).first(count * depth_));
    std::array<float, kColumnsAtOnce> row = {};
    for (int64_t k = 0; k < depth_; ++k) {
      read_row(weights_, (k * count_) + first, std::span<float>(row).first(count));
      for (int64_t c = 0; c < count; ++c) buffer_[(c * depth_) + k] = row[c];
    }
  }

  int64_t depth_;
  bool is_depth_first_ = false;
  Tensor weights_;
  int64_t count_ = 0;
  std::vector<float> buffer_;
};

// NaN unless all are finite.
float largest_magnitude(std::span<const float> weights) {
  std::array<float, kLanes> largest = {};
  std::array<float, kLanes> zeros = {};
  const auto take = [&](int lane, float x) {
    largest[lane] = std::max(largest[lane], std::abs(x));
    zeros[lane] += x * 0;
  };
  size_t k = 0;
  for (; k + kLanes <= weights.size(); k += kLanes)
    for (int lane = 0; lane < kLanes; ++lane) take(lane, weights[k + lane]);
  for (; k < weights.size(); ++k) take(0, weights[k]);
  float result = std::ranges::max(largest);
  for (const float zero : zeros) result += zero;
  return result;
}

// These two leave in `weights` what the integers stand for.
void round_to_bytes(std::span<float> weights, float scale, int8_t* values) {
  const float factor = 1 / scale;
  for (size_t k = 0; k < weights.size(); ++k) {
    const float steps = to_nearest(weights[k] * factor);
    values[k] = static_cast<int8_t>(steps);
    weights[k] = steps * scale;
  }
}

// Neighbouring pixels are much alike, so the errors of one channel's taps add up. This rounds those
// that were nearest to a tie the other way, for as long as that lessens the error for such pixels.
void cancel_errors(const float* exact, int64_t taps, float scale, int largest, float* rounded,
                   int8_t* values) {
  constexpr float kCorrelation = 0.7F;
  const auto error_of = [&](int64_t k) { return (rounded[k] - exact[k]) / scale; };
  float sum = 0;
  for (int64_t k = 0; k < taps; ++k) sum += error_of(k);
  const int step = sum > 0 ? -1 : 1;
  const auto sign = static_cast<float>(-step);
  float excess = sign * sum;
  while (excess > 0.5F) {
    int64_t best = -1;
    for (int64_t k = 0; k < taps; ++k) {
      const bool may_move = step * values[k] < largest;
      if (may_move && sign * error_of(k) > (best < 0 ? 0 : sign * error_of(best))) best = k;
    }
    if (best < 0 || ((1 - kCorrelation) * sign * error_of(best)) + (kCorrelation * excess) <= 0.5F)
      return;
    values[best] = static_cast<int8_t>(values[best] + step);
    rounded[best] = static_cast<float>(values[best]) * scale;
    excess -= 1;
  }
}

// The extreme weight takes -8, which has no positive twin. The scale is then fitted to the steps.
float round_to_nibbles(std::span<float> block, uint8_t* values) {
  const float extreme = std::ranges::max(block, {}, [](float x) { return std::abs(x); });
  const float factor = std::abs(extreme) > kLeastScale ? -8 / extreme : 0;
  double products = 0;
  double squares = 0;
  for (float& x : block) {
    const float steps = std::min(to_nearest(x * factor), 7.0F);
    products += static_cast<double>(x) * steps;
    squares += steps * steps;
    x = steps;
  }
  const auto nibble = [&](size_t k) { return static_cast<int>(block[k]) & 15; };
  for (size_t k = 0; k < block.size(); k += 2) values[k / 2] = nibble(k) | (nibble(k + 1) << 4);
  const auto scale = static_cast<float>(squares == 0 ? 0 : products / squares);
  for (float& x : block) x *= scale;
  return scale;
}

// Calls `body` with the weights of each of a column's channels, and that channel's number.
template <class Body>
void for_each_channel(std::span<float> weights, int64_t taps, int64_t first, const Body& body) {
  for (int64_t k = 0; k < std::ssize(weights); ++first)
    for (const int64_t end = k + taps; k < end; ++k) body(weights[k], first);
}

}  // namespace

void for_each_column(const Layer& layer, int64_t stride,
                     const std::function<void(int64_t, std::span<const float>)>& show) {
  Columns columns(layer);
  for (int64_t column = 0; column < columns.count(); ++column) {
    const std::span<const float> weights = columns.at(column);
    if (column % stride == 0) show(column, weights);
  }
}

bool centres_input(const Layer& layer, Precision precision, const Calibration& calibration) {
  return layer.kind == Layer::Kind::MatMul && multiplies_bytes(precision) && !calibration.range &&
         !calibration.means.empty();
}

std::optional<RoundedWeights> round_weights(const Layer& layer, Precision precision,
                                            const Calibration& calibration) {
  const auto* convolution = layer.contraction.as<Convolution>();
  const int64_t depth = layer.depth().constant();
  const int64_t channels = convolution != nullptr ? layer.weights().dim(1).constant() : depth;
  const int64_t taps = depth / channels;
  const int64_t blocks = depth / kInt8Block;
  const bool in_blocks = precision == Precision::Int4Weights;
  const std::vector<float>& factors = calibration.factors;
  const std::vector<float>& means = calibration.means;
  const bool corrects = !means.empty() && !centres_input(layer, precision, calibration);

  Columns columns(layer);
  const int64_t count = columns.count();
  const int64_t columns_per_group = count / (convolution != nullptr ? convolution->groups : 1);
  const Extents extents =
      convolution != nullptr ? layer.weights().type().extents() : Extents{count, depth};
  RoundedWeights rounded = {
      in_blocks ? Tensor::uninitialized(DType::I4, {count, blocks, kInt8Block})
                : Tensor::uninitialized(DType::I8, extents),
      Tensor::uninitialized(DType::F32, in_blocks ? Extents{count, blocks} : Extents{count})};
  float* scales = rounded.scales.mutable_elements<float>().data();
  std::vector<double> bias(count);
  std::vector<float> exact;

  for (int64_t column = 0; column < count; ++column) {
    const std::span<float> weights = columns.at(column);
    const int64_t first = column / columns_per_group * channels;
    double sum = 0;
    if (!means.empty())
      for_each_channel(weights, taps, first, [&](float w, int64_t c) { sum += w * means[c]; });
    if (!factors.empty())
      for_each_channel(weights, taps, first, [&](float& w, int64_t c) { w /= factors[c]; });
    const float largest = largest_magnitude(weights);
    if (std::isnan(largest)) return std::nullopt;

    if (in_blocks) {
      auto* values = reinterpret_cast<uint8_t*>(rounded.values.mutable_bytes());
      for (int64_t k = 0; k < depth; k += kInt8Block)
        *scales++ =
            round_to_nibbles(weights.subspan(k, kInt8Block), values + (((column * depth) + k) / 2));
    } else {
      float scale = std::max(largest / 127, kLeastScale);
      int8_t* values = &rounded.values.mutable_elements<int8_t>()[column * depth];
      if (taps > 1 && !means.empty()) exact.assign(weights.begin(), weights.end());
      if (precision == Precision::Int7) {
        scale = round_to_int7(weights, taps, scale, values);
      } else {
        round_to_bytes(weights, scale, values);
      }
      // A weight of Int7 may only shrink, or its run's sum could grow too large.
      for (size_t k = 0; k < exact.size(); k += taps)
        cancel_errors(&exact[k], taps, scale, precision == Precision::Int7 ? 0 : 127, &weights[k],
                      values + k);
      *scales++ = largest == 0 ? 1 : scale;
    }
    if (corrects) {
      for_each_channel(weights, taps, first, [&](float w, int64_t c) {
        sum -= w * (factors.empty() ? 1 : factors[c]) * means[c];
      });
    }
    bias[column] = sum;
  }
  if (!means.empty()) rounded.bias = Tensor::of_floats(DType::F32, {count}, bias);
  return rounded;
}

}  // namespace onnxc::opt
