// The precision maps that need no samples.
#pragma once

#include <span>
#include <string>

#include "base/target/target.h"
#include "opt/precision/layers.h"

namespace onnxc::opt {

// Why no layer would be faster in this precision on the target. Empty if some may be.
std::string why_no_gain(Precision precision, const Target& target);

// Int8 or Int7, whichever the target multiplies faster.
Precision fastest_bytes(const Target& target);

// Each layer gets what `preset` asks for, unless that would harm it or not speed it up.
PrecisionMap preset_map(std::span<const Layer> layers, Precision preset, const Target& target);

}  // namespace onnxc::opt
