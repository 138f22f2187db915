#include "codegen/cpu/code_generator.h"

#include <algorithm>
#include <utility>

#include "base/target/amx.h"
#include "codegen/cpu/lower/lowering.h"
#include "codegen/fusion/elementwise.h"
#include "codegen/llvm/emit.h"
#include "codegen/lower/listing.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::codegen::cpu {
namespace {

// Pixels that lie a multiple of this apart share few sets of the caches.
constexpr int64_t kCrowdingPixelBytes = 1024;

bool uses_tiles(const loop::Function& function) {
  return std::ranges::any_of(function.instructions, [](const loop::Instruction& instruction) {
    return instruction.type.scalar == loop::Scalar::Tile;
  });
}

class Generator final : public opt::CodeGenerator {
 public:
  Generator(Target target, Target code_target, double weight_growth, bool is_for_host)
      : target_(std::move(target)),
        code_target_(std::move(code_target)),
        weight_growth_(weight_growth),
        is_for_host_(is_for_host) {}

  Kernels& kernels() { return kernels_; }

  bool supports(const Graph& graph, const Primitive& primitive) const override {
    return can_generate(graph, primitive);
  }

  std::string why_not_flash_attention(const opt::FusedGraph& fused,
                                      const opt::FlashAttention& attention) const override {
    return cpu::why_not_flash_attention(fused, attention, target_);
  }

  bool gains_from_block(const opt::FusedGraph& fused, const opt::FusionGroup& from,
                        const opt::FusionGroup& to) const override {
    return cpu::gains_from_block(fused, from, to, target_);
  }

  Axes loop_order(const Primitive& anchor) const override {
    const size_t rank = anchor.type.shape.size();
    return anchor.op() == Op::MatMul ? opt::row_major(rank) : opt::nhwc(rank);
  }

  bool wants_nhwc(const Graph& graph, const Primitive& user) const override {
    return cpu::wants_nhwc(graph, user);
  }

  // A window reads one cache line of each of many pixels. A line of gap between the pixels keeps
  // those lines from evicting each other.
  int64_t pixel_gap(const Type& type) const override {
    const int64_t size = element_bytes(type.dtype);
    return type.shape[1] * size % kCrowdingPixelBytes == 0 ? runtime::kBufferAlignment / size : 0;
  }

  void prepare(const opt::FusedGraph& fused, const opt::ShapeHints& hints) override {
    winograd_ = choose_winograd_tiles(*fused.graph, fused.roles, hints, target_, weight_growth_);
  }

  void lower_group(opt::Storage& storage, const opt::FusionGroup& group) override {
    cpu::lower_group(context(storage), group);
  }

  void lower_attention(opt::Storage& storage, const opt::FlashAttention& attention) override {
    cpu::lower_attention(context(storage), attention);
  }

  void lower_block(opt::Storage& storage, const opt::DepthwiseBlock& block) override {
    cpu::lower_block(context(storage), block);
  }

  void lower_opaque(opt::Storage& storage, ValueId id) override {
    cpu::lower_opaque(context(storage), id);
  }

  void lower_copy(opt::Storage& storage, const View& from, const View& to,
                  const std::vector<plan::NodeId>& nodes) override {
    cpu::lower_copy(context(storage), from, to, nodes);
  }

  std::string print_kernels(const plan::Plan& plan, opt::KernelForm form) const override {
    return print_each(kernels_, plan, form, code_target_);
  }

  void emit(runtime::Executable& executable) const override {
    if (kernels_.functions.empty()) return;
    MachineCode code = emit_code(kernels_.functions, code_target_);
    executable.plan.target = code_target_.name;
    executable.plan.cpu_features = code_target_.features;
    // LLVM uses tiles only where a kernel does, and a program without them needs no permission.
    if (std::ranges::none_of(kernels_.functions, uses_tiles))
      std::erase_if(executable.plan.cpu_features, is_amx_feature);
    for (size_t i = 0; i < code.entries.size(); ++i)
      executable.plan.kernels[i].code_offset = code.entries[i];
    executable.code = std::move(code.bytes);
  }

 private:
  Lowering context(opt::Storage& storage) {
    return {{*storage.fused().graph, target_, storage.plan(), storage, kernels_},
            winograd_,
            is_for_host_};
  }

  Target target_;
  Target code_target_;
  double weight_growth_;
  bool is_for_host_;
  WinogradChoices winograd_;
  Kernels kernels_;
};

}  // namespace

std::unique_ptr<opt::CodeGenerator> make_code_generator(Target target, Target code_target,
                                                        double weight_growth, bool is_for_host) {
  return std::make_unique<Generator>(std::move(target), std::move(code_target), weight_growth,
                                     is_for_host);
}

std::vector<loop::Function>& kernels_of(opt::CodeGenerator& generator) {
  return dynamic_cast<Generator&>(generator).kernels().functions;
}

}  // namespace onnxc::codegen::cpu
