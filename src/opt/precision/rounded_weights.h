// Rounds a layer's weights to integers, symmetrically and to the nearest. Calibrated filters round
// a few taps the other way, so that the errors of each channel cancel.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "base/tensor/tensor.h"
#include "opt/precision/layers.h"

namespace onnxc::opt {

// The weights, divided by the calibration's factors, are about `values` times `scales`.
struct RoundedWeights {
  // Output channels come first: i8[columns, depth], or i8 in the shape of the filters. For
  // Int4Weights, i4[columns, blocks, kInt8Block]. Int7 keeps to the rule of int7.h.
  Tensor values;
  Tensor scales;  // f32[columns], or f32[columns, blocks]. Only the latter may be negative.
  // f32[columns], to add to the result, if the calibration has means.
  std::optional<Tensor> bias;
};

// Whether the calibration's means are taken off the input before it is rounded. The bias then puts
// them back. Padding, and a static range that has its zero at an end, would not survive that.
bool centres_input(const Layer& layer, Precision precision, const Calibration& calibration);

// None if a weight is not finite. The precision must be possible, and the calibration must fit.
std::optional<RoundedWeights> round_weights(const Layer& layer, Precision precision,
                                            const Calibration& calibration);

// Shows the weights, as the model has them, of every `stride`th output channel.
void for_each_column(const Layer& layer, int64_t stride,
                     const std::function<void(int64_t, std::span<const float>)>& show);

}  // namespace onnxc::opt
