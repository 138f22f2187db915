// Asks the CPU and the operating system which instructions may run.
#pragma once

#include <string_view>
#include <vector>

namespace onnxc::inline base {

// Those that some target uses, in LLVM's spelling.
std::vector<std::string_view> host_features();

}  // namespace onnxc::inline base
