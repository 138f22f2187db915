// The loop IR as text, for people to read.
//
//   v0 = buffer #0 : ptr
//   loop v3 from v1 to v2 {
//     v4 = advance v0 v3 #4 : ptr
//     v5 = load v4 #64 : f32x8
//     ...
//   } next v9
//
// A value is named after its place in Function::instructions, and `#` marks the immediate.
#pragma once

#include <string>

#include "codegen/loop/function.h"

namespace onnxc::codegen::loop {

std::string print(const Function& function);

}  // namespace onnxc::codegen::loop
