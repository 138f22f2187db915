// The buffers, regions and steps of a plan as text. No file stores it, and no run needs it.
//
//   symbols 1
//   e0 = multiply s0 4
//   b0 = heap f32
//   b1 = arena f32 elements=e0
//   b2 = heap f32 elements=e0
//   r0 = inputs=[b0] steps={
//     bind_symbol symbol=s0 buffer=b0 axis=0
//     call_kernel kernel=k0:"exp" buffers=[b0,b1] tasks=s0 nodes=[3]
//     call_kernel kernel=k1:"copy" buffers=[b1+16,b2] tasks=1 allocates=[b2]
//   } results=[b2[s0,4]] arena=[b1] arena_step=1
//
// Fields go by their names in runtime/format/plan_fields.h, and are left out where they have their
// defaults. A size is a number, a symbol or a named expression. `b1+16` is an Address, `b2[s0,4]`
// a reshaped Operand, and any other struct stands in braces. `#` starts a comment.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "runtime/format/plan.h"

namespace onnxc::opt {

std::string print_plan(const plan::Plan& plan);
plan::Plan parse_plan(std::string_view text);  // Throws Kind::BadIrText.

// In the order of the enumerators.
inline constexpr std::array<std::string_view, 3> kPlaceWords = {"arena", "heap", "weights"};
inline constexpr std::array<std::string_view, 8> kExpressionWords = {
    "constant", "symbol", "add", "multiply", "floor_divide", "min", "max", "broadcast"};
inline constexpr std::string_view kIdPrefixes = " ebrks";

}  // namespace onnxc::opt
