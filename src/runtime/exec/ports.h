// What passes between a caller and a program: inputs are checked, and outputs made safe to keep.
#pragma once

#include <optional>

#include "runtime/exec/holding.h"
#include "runtime/format/plan.h"

namespace onnxc::runtime {

// Makes `admitted` what the plan expects of `given`, which it may borrow, or throws Kind::BadInput.
// An input of an optional type may be given bare, or left out to hold nothing.
void admit_input(const plan::Port& port, const std::optional<RuntimeValue>& given,
                 Holding& admitted);

// Throws what `admit_input` would.
void check_input(const plan::Port& port, const std::optional<RuntimeValue>& given);

// `cause` tells why something that a caller gave could not be made into a value at all.
Error unusable_input(const plan::Port& port, const Error& cause);

// Copies what merely borrows from the caller, as an output that is one of the inputs may.
void take_ownership(RuntimeValue& output);

}  // namespace onnxc::runtime
