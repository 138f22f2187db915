// IR in, IR out.
#pragma once

#include <string>

#include "ir/graph.h"

namespace onnxc {

// Both graphs must be valid, and give the same results on random inputs, with and without NaN and
// infinities among them. Each symbol of an input is 3, each integer is 0 or 1.
void expect_same_results(const Graph& before, const Graph& after);

// Simplifying `before` gives `after`, wherever their constants stand, and the same results.
void expect_simplified(const std::string& before, const std::string& after);

}  // namespace onnxc
