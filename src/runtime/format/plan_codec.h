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

// Checks that the runtime may follow the plan's indices unchecked, or throws Kind::DamagedProgram.
// It cannot tell whether the machine code stays within the buffers that the plan gives it.
void validate(const Plan& plan, int64_t code_bytes, int64_t weights_bytes);

}  // namespace onnxc::runtime::plan
