// A bug in one kernel, for `bisect` and `reduce` to find.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "api/compile/pipeline.h"
#include "codegen/cpu/lower/lowering.h"

namespace onnxc::tools::debug {

// Changes an instruction on floats in the kernel that has all of these nodes. Any other kernel
// stays right, so the bug is gone as soon as a value between them becomes an output.
inline api::Hooks bug_in_kernel(const std::vector<std::string>& names,
                                codegen::loop::Opcode right = codegen::loop::Opcode::Max,
                                codegen::loop::Opcode wrong = codegen::loop::Opcode::Min) {
  const auto plant = [=](plan::Plan& plan, opt::CodeGenerator& generator) {
    for (plan::Step& step : plan.regions.front().steps) {
      const auto is_named = [&](plan::NodeId node) {
        return std::count(names.begin(), names.end(), plan.nodes[node].source.name) != 0;
      };
      auto* call = std::get_if<plan::CallKernel>(&step.action);
      if (call == nullptr ||
          std::count_if(step.nodes.begin(), step.nodes.end(), is_named) != std::ssize(names))
        continue;
      codegen::loop::Function function = codegen::cpu::kernels_of(generator)[call->kernel];
      for (codegen::loop::Instruction& instruction : function.instructions)
        if (instruction.opcode == right && is_float(instruction.type.scalar))
          instruction.opcode = wrong;
      plan.kernels.push_back(plan.kernels[call->kernel]);
      call->kernel = static_cast<int32_t>(codegen::cpu::kernels_of(generator).size());
      codegen::cpu::kernels_of(generator).push_back(std::move(function));
    }
  };
  return {.after_lowering = plant};
}

}  // namespace onnxc::tools::debug
