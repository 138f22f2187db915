// Reads the values that --inputs and --input give.
#pragma once

#include <span>
#include <vector>

#include "tools/cli/arguments.h"
#include "tools/inputs/inputs.h"

namespace onnxc::tools::cli {

// The folder's files come first, and then the specs. Gives a set for each folder, or one if there
// is none.
std::vector<GivenInputs> read_inputs(const Arguments& arguments, std::span<const InputSlot> slots);

}  // namespace onnxc::tools::cli
