// The check that a load with `map=1` leaves out.
#pragma once

#include "runtime/exec/program.h"

namespace onnxc::runtime {

// For whoever is about to give the weights a new checksum. Throws Kind::DamagedProgram.
void check_mapped_weights(const Program& program);

}  // namespace onnxc::runtime
