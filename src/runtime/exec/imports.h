// The functions of the C library that kernels call.
#pragma once

#include "runtime/format/kernel_abi.h"

namespace onnxc::runtime {

const ImportFunction* import_table();  // Indexed by Import.

}  // namespace onnxc::runtime
