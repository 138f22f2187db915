// Tells this build of onnxc from any other.
#pragma once

#include <string>
#include <vector>

namespace onnxc::api {

// The linker's digests of the object that holds this code, and of a shared LLVM. Empty for an
// object that has none.
std::vector<std::string> build_ids();

}  // namespace onnxc::api
