// What a program needs before it may use AMX, beside a CPU that has it.
#pragma once

#include <string>
#include <string_view>

namespace onnxc::inline base {

inline bool is_amx_feature(std::string_view feature) { return feature.starts_with("amx-"); }

// Asks Linux to let all threads of this process, and of its forks, use tiles. Returns why it may
// not, or nothing. Ask only for code that has tiles: once it has agreed, Linux refuses signal
// stacks that are too small for them, in the whole process and for good.
std::string request_amx();

}  // namespace onnxc::inline base
