// A plan in the protobuf wire format, with the field numbers of runtime/format/plan_fields.h.
//
// Every number is a sint64, and lists of numbers are packed. Unknown fields are skipped.
#pragma once

#include <string>
#include <string_view>

#include "runtime/format/plan.h"

namespace onnxc::runtime::plan {

std::string encode(const Plan& plan);  // Equal plans give equal bytes.

// Throws Kind::DamagedProgram. Call `validate` before trusting the result's indices.
Plan decode(std::string_view bytes);

}  // namespace onnxc::runtime::plan
