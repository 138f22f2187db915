// The table of the operators on packed codes.
#pragma once

#include <span>

#include "ops/registry.h"

namespace onnxc {

std::span<const Operator> packing_operators();

}  // namespace onnxc
