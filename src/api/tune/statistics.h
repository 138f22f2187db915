// Watches the input of each layer over the samples. The compiled graph reduces them by channel.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "api/tune/groups.h"
#include "api/tune/workbench.h"

namespace onnxc::api::tuning {

// Of each channel's largest value in a sample, or of its least value negated. None is below 0.
struct Extremes {
  std::vector<double> sums;
  std::vector<double> squares;
  std::vector<double> most;
  double overall = 0;
  int64_t samples_at_overall = 0;  // Several, if the model clips its values there.
};

struct Statistics {
  int64_t samples = 0;  // None if the input cannot be watched, as inside a loop.
  int64_t rows = 0;     // Or pixels, of all samples.
  std::vector<double> sums;
  std::vector<double> squares;
  Extremes above;  // Only a convolution has these two.
  Extremes below;
  std::vector<float> some_rows;  // Only a matmul has them.
};

// For each group. It replaces the workbench's program.
std::vector<Statistics> gather_statistics(Workbench& workbench, std::span<const Group> groups,
                                          std::span<const Sample> samples);

}  // namespace onnxc::api::tuning
