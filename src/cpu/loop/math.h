// Vector approximations of f32 functions, for every input: NaN, infinities and denormals too.
// In units in the last place, exp is within 1, expm1, log, sigmoid, sin and cos 3, log1p 5, and
// tanh and erf 6.
#pragma once

#include "cpu/loop/builder.h"

namespace onnxc::cpu::loop {

Expr exp(Expr x);
Expr expm1(Expr x);
Expr log(Expr x);
Expr log1p(Expr x);
Expr sigmoid(Expr x);  // Results under 2e-38 may be zero.
Expr tanh(Expr x);
Expr erf(Expr x);
Expr sin(Expr x);
Expr cos(Expr x);

}  // namespace onnxc::cpu::loop
