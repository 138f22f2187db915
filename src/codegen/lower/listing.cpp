#include "codegen/lower/listing.h"

#include <fmt/core.h>

#include "codegen/llvm/emit.h"
#include "codegen/loop/print.h"

namespace onnxc::codegen {

std::string print_each(const Kernels& kernels, const plan::Plan& plan, opt::KernelForm form,
                       const Target& target) {
  std::string text;
  for (size_t i = 0; i < kernels.functions.size(); ++i) {
    const loop::Function& function = kernels.functions[i];
    const std::string name = fmt::format("kernel_{}", i);
    const bool is_llvm = form == opt::KernelForm::Llvm;
    text += fmt::format("{} {}: {}\n", is_llvm ? ";" : "//", name, plan.kernels[i].name);
    text += form == opt::KernelForm::LoopIr
                ? loop::print(function)
                : (is_llvm ? emit_llvm_text : emit_assembly)(function, name, target);
  }
  return text;
}

}  // namespace onnxc::codegen
