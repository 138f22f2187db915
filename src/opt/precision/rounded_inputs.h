// Rounds a layer's input to unsigned bytes, in primitives.
#pragma once

#include <cstdint>
#include <span>

#include "opt/precision/layers.h"

namespace onnxc::opt {

// It stands for (bytes - zero_point) * scale. All have the rank of the input.
struct RoundedInput {
  Value bytes;
  Value zero_point;  // A u8.
  Value scale;
};

// No scale is smaller, so that its reciprocal and its product with the weights' stay normal.
inline constexpr float kLeastInputScale = 0x1p-60F;

// The 255 steps that cover a range and hold 0 exactly.
struct Grid {
  float scale;
  uint8_t zero_point;
};
Grid grid_for(Interval range);

// What the calibration's factors and its range divide each channel by, or all of them.
std::vector<float> channel_scales(const Calibration& calibration);

// By the calibration's range: quantize x zero_point channel_scales.
RoundedInput round_statically(Value x, int channel_axis, const Calibration& calibration);
// What that stands for, in the units of x.
Value restore(const RoundedInput& rounded, int channel_axis, const Calibration& calibration);

// On the grid of each row's own range. A row that is not finite gets a scale that is not.
RoundedInput round_rows(Value x);
// By each image's largest magnitude. The zero point is constant, since padding is filled with it:
// 0 if the image cannot be negative, with 255 steps above it, and otherwise 128, with 127.
RoundedInput round_images(Value x, bool may_be_negative);

// False where the graph shows that no element can be, as after a ReLU.
bool may_be_negative(Value x);

// A constant with these numbers along one axis of `like`.
Value along_axis(std::span<const float> numbers, Value like, int axis);

}  // namespace onnxc::opt
