// What a fuzzer of this folder defines, and what it may use.
//
// A finding is a sanitizer's report, a hang, or any exception but `Error`.
#pragma once

#include <string_view>

#include "base/tensor/runtime_value.h"

namespace onnxc::fuzz {

// Each fuzzer has its own. It throws `Error` to refuse the input, and checks with ONNXC_CHECK.
void parse(std::string_view input);

// Calls `parse`, and lets only findings through. Returns whether the input was taken.
bool try_input(std::string_view input);

// Reads every byte that `value` claims to have, so that a sanitizer sees those that it lacks.
void touch(const RuntimeValue& value);

}  // namespace onnxc::fuzz
