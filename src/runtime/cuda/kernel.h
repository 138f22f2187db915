// PTX that the driver has compiled for a card. Private to the runtime.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/cuda/card.h"

namespace onnxc::runtime::cuda {

struct Kernel {
  Owned<api::Module> module;
  api::Function* function = nullptr;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
};

// `name` is as in a plan. Several threads may compile at once.
Kernel compile_kernel(const Card& card, const char* ptx, std::string_view name, int threads,
                      int64_t shared_bytes);

// Small copies are made by kernels, so that they do not cut a graph in two.
struct CopyKernels {
  // (to, bytes, and kWrittenWords words that hold them), in one block.
  static constexpr int kWrittenWords = 8;
  Kernel write;
  // (to, from, count), with a thread for each aligned word of 4 bytes.
  Kernel copy_words;
};

const CopyKernels& copy_kernels(const Card& card);  // Compiled once, and kept as the card is.

}  // namespace onnxc::runtime::cuda
