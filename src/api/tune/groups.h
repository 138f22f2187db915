// The layers that get one precision together, and the formats that each such group can choose from.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "opt/precision/layers.h"

namespace onnxc::api::tuning {

using opt::Layer;

struct Format {
  Precision precision = Precision::F32;
  bool is_shared = false;  // As in opt::Calibration.
  bool operator==(const Format&) const = default;
};

struct Rung {
  Format format;
  double time = 0;  // As in a Timing.
  double harm = 0;  // In a unit that all groups share. Harms add up.
};

// The layers that read one input, and so round it once; or one layer that has no weights.
struct Group {
  std::vector<size_t> layers;
  Layer::Kind kind = Layer::Kind::Other;
  bool ends_attention = false;     // The group before it has the attention's first matmul.
  std::string why_fixed;           // If it must stay in float32.
  bool has_other_readers = false;  // Of the input, such as a residual Add.

  std::shared_ptr<const opt::Calibration> calibration;  // Null if samples have shown nothing.
  int64_t rows = 0;                                     // Or pixels, of the input of a mean run.
  double weights_share = 0.5;  // Of the squared error in Int8, what rounding the weights causes.

  // From the fastest to the most exact, which is float32. Each is faster than the next.
  std::vector<Rung> ladder;
  std::string why_not_bytes;  // If the ladder has no rung for them.

  bool can_share() const { return has_other_readers && calibration && calibration->range; }
};

using Choice = std::vector<Format>;  // For each group.

std::vector<Group> find_groups(Graph& graph, std::span<const Layer> layers);

// For each of the layers that the groups were found among, with no `why`.
std::vector<opt::LayerPrecision> precisions_of(const Choice& choice, std::span<const Group> groups,
                                               std::span<const Layer> layers);

}  // namespace onnxc::api::tuning
