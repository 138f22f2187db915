// NumPy's .npz files, stored or compressed: a zip archive with a .npy file for each array.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/inputs/inputs.h"

namespace onnxc::tools::suite {

// The arrays that `numpy.savez` was given without a name come first and in order, with none.
// Throws Error, naming the file.
std::vector<onnx::NamedTensor> read_npz(const std::string& path);

// Gives each array to the input of its name, and then those without one to the next inputs.
void bind_npz(const std::string& path, std::span<const InputSlot> slots, InputBinder& binder);

}  // namespace onnxc::tools::suite
