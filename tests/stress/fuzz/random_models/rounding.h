// Shows which elements of a model's results depend on rounding (stochastic arithmetic, as CESTAC).
//
// Each run evaluates the model anew. Where a primitive has to round, each element of its result
// moves at random, by a few ulps of that element's own terms: no other element has a say. What is
// exact stays as it is, and so does a NaN or an infinity that follows from one among the terms.
#pragma once

#include "runtime/exec/program.h"

namespace onnxc::fuzz {

// For a program that was compiled with -O0, and is called by one thread.
runtime::Fallback rounding_at_random();

}  // namespace onnxc::fuzz
