// What passes between a caller and a program: inputs are checked, and outputs made safe to keep.
#pragma once

#include <optional>

#include "program/plan.h"

namespace onnxc {

// `given` as the plan expects it, or Kind::BadInput. An input of an optional type may be given
// bare, or left out to hold nothing.
Datum admit_input(const plan::Port& port, const std::optional<Datum>& given);

// Copies what merely borrows from the caller, as an output that is one of the inputs may.
void take_ownership(Datum& output);

}  // namespace onnxc
