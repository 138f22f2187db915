// Vector approximations of f32 functions, for every input: NaN, infinities and denormals too.
// Each is within 8 units in the last place.
#pragma once

#include "loop/builder.h"

namespace onnxc::loop {

Expr exp(Expr x);
Expr log(Expr x);
Expr log1p(Expr x);
Expr sigmoid(Expr x);  // Results under 2e-38 may be zero.
Expr tanh(Expr x);
Expr erf(Expr x);

}  // namespace onnxc::loop
