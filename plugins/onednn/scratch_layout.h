// Places a script's scratch buffers in one block. Those that are live together never overlap.
#pragma once

#include <cstdint>
#include <vector>

#include "onednn/script.h"

namespace onnxc::onednn {

struct ScratchLayout {
  std::vector<int64_t> offsets;  // For each buffer.
  int64_t bytes = 0;
};

ScratchLayout lay_out_scratch(const Script& script);

}  // namespace onnxc::onednn
