#include "codegen/gpu/lower/lowering.h"

namespace onnxc::codegen::gpu {

std::string why_not_flash_attention(const opt::FusedGraph&, const opt::FlashAttention&,
                                    const Gpu&) {
  return "the GPU has no generator for it";
}

void lower_attention(const Lowering&, const opt::FlashAttention&) { ONNXC_UNREACHABLE(); }

}  // namespace onnxc::codegen::gpu
