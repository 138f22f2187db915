// Finds the factors, means and range of a layer's input that make its squared error least.
//
// Rounding adds noise of a twelfth of a squared step to each input and each weight. Multiplying a
// channel by a factor makes its own noise count less, and that of its weights more. Several
// families of factors are tried in this model of the error.
#pragma once

#include <span>

#include "api/tune/groups.h"
#include "api/tune/statistics.h"

namespace onnxc::api::tuning {

// Sets the group's calibration, rows and share, for weights in `bytes`. The numbers have few
// digits, so that they are short in a file.
void calibrate(Group& group, std::span<const Layer> layers, const Statistics& statistics,
               Precision bytes);

// The group's squared error in a precision, over that in Int8. It is a rough estimate.
double relative_error(const Group& group, Precision precision);

// To so many significant digits: the nearest such number, or the next one away from zero.
float shortened(double x, int digits, bool outwards = false);

}  // namespace onnxc::api::tuning
