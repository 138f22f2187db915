// The shell for this architecture lies inside onnxc, so that no file can be missing or mismatched.
#pragma once

#include <string_view>

namespace onnxc::api {

std::string_view built_in_shell();

}  // namespace onnxc::api
