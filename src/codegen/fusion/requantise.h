// Shorter instructions for the terms that quantised kernels end in, on a CPU.
//
//   cast (min (max (round y + z) 0) 255) u8   ->   round_to_bytes y z
//
// That is exact. The epilogue of integer sums also takes FMA, and folds the scales under a
// rounding. A value that it quantises and dequantises again, as before a residual Add, stays a
// float:
//
//   ((cast q - z) * s + r * t) / u   ->   fma (round (clamp y)) (s / u) (r * (t / u))
#pragma once

#include <functional>
#include <optional>

#include "codegen/fusion/fusion.h"
#include "codegen/loop/builder.h"

namespace onnxc::codegen {

struct TermValues {
  const Fusion& fusion;
  std::span<const loop::Expr> known;  // A shortcut never looks past these.
  std::function<loop::Expr(TermId)> value;
};

// Nothing if the term is to be computed as it is written.
std::optional<loop::Expr> emit_shortcut(const TermValues& terms, TermId id);

}  // namespace onnxc::codegen
