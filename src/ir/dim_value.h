// The value of a dimension, for those who allocate or index by it.
#pragma once

#include <cstdint>
#include <span>

#include "ir/dim.h"

namespace onnxc {

// As `evaluate`, but throws Kind::LimitExceeded where an overflow has made the value meaningless.
int64_t checked_value(Dim dim, std::span<const int64_t> symbols);

}  // namespace onnxc
