// Which precision each layer of a model computes in. It holds no weights, and names no target.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/target/precision.h"

namespace onnxc::opt {

struct Interval {
  float least = 0;
  float most = 0;
  bool operator==(const Interval&) const = default;
};

// What samples have shown of a layer's input. Each list is empty, or has a number for each channel.
struct Calibration {
  // Positive. The input is multiplied by them and the weights divided, which moves outliers there.
  std::vector<float> factors;
  // Of the input as it is. The weights' rounding errors are cancelled for an input of these means.
  std::vector<float> means;
  // Of the input times the factors, which is clipped to it. Without one, a run measures the range.
  std::optional<Interval> range;
  // With a range: the input's other users read it rounded too, so that only bytes are stored.
  bool is_shared = false;

  bool operator==(const Calibration&) const = default;
};

struct LayerPrecision {
  std::string layer;  // As `find_layers` names it.
  Precision precision = Precision::F32;
  // Only integer weights use it. Layers of one input should share it, and then round that once.
  std::shared_ptr<const Calibration> input;
  std::string why;  // For people, if it is spared.
};

struct PrecisionMap {
  std::string model;                   // A digest of the one that it is for.
  std::vector<LayerPrecision> layers;  // Those that it leaves out stay as they are.
  // By the name of an input of the model: beyond these, the static ranges do not hold.
  std::map<std::string, Interval> input_limits;
};

}  // namespace onnxc::opt
