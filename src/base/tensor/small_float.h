// The bit patterns of floats under 32 bits.
#pragma once

#include <cstdint>

#include "base/tensor/dtype.h"
#include "base/tensor/rows.h"

namespace onnxc::inline base {

double decode_small_float(DType dtype, uint32_t code);  // Exact.

// Rounds once, by the tables of ONNX's Cast. The 4- and 6-bit types have neither infinity nor NaN:
// they always saturate, and NaN becomes a zero.
uint32_t encode_small_float(DType dtype, double value, Narrowing how);

}  // namespace onnxc::inline base
