// IR in, IR out.
#pragma once

#include <cstdint>
#include <string>

#include "ir/graph.h"

namespace onnxc::opt {

// Never is for a graph that every input makes fail, as a constant index out of range does.
enum class Runs : uint8_t { OnSomeInputs, Never };

// Both graphs must be valid, and on random inputs give the same results or both fail.
// The inputs have equal and unequal sizes, NaNs, infinities, and integers of every magnitude.
void expect_same_results(const Graph& before, const Graph& after, Runs runs = Runs::OnSomeInputs);

// Simplifying `before` gives `after`, wherever their constants stand, and the same results.
void expect_simplified(const std::string& before, const std::string& after,
                       Runs runs = Runs::OnSomeInputs);

}  // namespace onnxc::opt
