// The C library's functions in loop IR, for a target that has no C library.
#pragma once

#include "codegen/loop/builder.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::codegen::loop::libm {

// For f32 or f64, and every input. In units in the last place, fmod is exact, exp, log and pow are
// within 1, tan is within 5, and the others are within 3. A power that its type holds is exact.
Expr evaluate(runtime::Import function, Expr a, Expr b);

// ---- Its parts. These two take vectors of f32 or f64, and the others one f64.

Expr pow(Expr x, Expr y);
Expr atan(Expr x);

Expr exp(Expr x);
Expr expm1(Expr x);
Expr log(Expr x);
Expr log1p(Expr x);
Expr sinh(Expr x);
Expr cosh(Expr x);
Expr tanh(Expr x);
Expr asinh(Expr x);
Expr acosh(Expr x);
Expr atanh(Expr x);

// `origin` is the type that the argument was widened from. An f32 needs fewer digits of pi.
Expr sin(Expr x, Scalar origin);
Expr cos(Expr x, Scalar origin);
Expr tan(Expr x, Scalar origin);
Expr asin(Expr x);
Expr acos(Expr x);

}  // namespace onnxc::codegen::loop::libm
