// Which precision each layer of a model computes in. It holds no weights, and names no target.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onnxc::opt {

enum class Precision : uint8_t {
  F32,
  Bf16,  // Both operands are rounded to it.
  Tf32,  // Likewise. Only a GPU has these two.
  F16,
  Int8,         // Activations of 8 bits by weights of 8 bits.
  Int7,         // The same, with weights so small that AVX2's byte products cannot saturate.
  Int8Weights,  // Activations stay floats.
  Int4Weights,  // In blocks of kInt8Block. A CPU rounds the activations to such blocks of 8 bits.
};
inline constexpr std::string_view kPrecisionNames[] = {
    "f32", "bf16", "tf32", "f16", "int8", "int7", "int8-weights", "int4-weights"};
inline std::string_view name_of(Precision precision) {
  return kPrecisionNames[static_cast<size_t>(precision)];
}

inline bool multiplies_bytes(Precision precision) {
  return precision == Precision::Int8 || precision == Precision::Int7;
}
inline bool has_integer_weights(Precision precision) { return precision >= Precision::Int8; }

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
