// Makes a program's weights and writes them, in a bounded amount of memory.
#pragma once

#include <span>

#include "base/support/file.h"
#include "runtime/format/executable.h"
#include "runtime/format/weights_checksum.h"

namespace onnxc::runtime {

// Appends them to `file`, with zeros between them, and adds all of that to `checksum`.
void write_weights(AtomicFile& file, std::span<const LazyConstant> recipes,
                   WeightsChecksum& checksum);

}  // namespace onnxc::runtime
