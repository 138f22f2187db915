// Builds programs by hand, with kernels that are ordinary functions of the test.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/support/checked.h"
#include "runtime/format/executable.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::runtime {

class ExecutableBuilder {
 public:
  using Op = plan::Expression::Op;
  using Place = plan::Buffer::Place;

  ExecutableBuilder() {
    region();
    constant(0);  // Fields that a test leaves out name this expression.
  }

  plan::ExpressionId constant(int64_t value) { return add(plan.expressions, {.value = value}); }
  plan::ExpressionId apply(Op op, plan::ExpressionId left, plan::ExpressionId right) {
    return add(plan.expressions, {.op = op, .left = left, .right = right});
  }
  plan::ExpressionId bind(plan::BufferId buffer, int32_t axis, plan::RegionId in = 0) {
    step({.action = plan::BindSymbol{plan.symbol_count, buffer, axis}}, in);
    return add(plan.expressions, {.op = Op::Symbol, .value = plan.symbol_count++});
  }

  plan::RegionId region() { return add(plan.regions, {}); }
  plan::NodeId node(std::string name) { return add(plan.nodes, {{std::move(name), "Op", 17}}); }
  void step(plan::Step step, plan::RegionId in = 0) {
    add(plan.regions[in].steps, std::move(step));
  }

  plan::BufferId heap(DType dtype = DType::F32, plan::ExpressionId elements = plan::kNone) {
    return add(plan.buffers, {Place::Heap, dtype, elements});
  }
  // The arena is laid out before the region's next step.
  plan::BufferId arena(plan::ExpressionId elements, std::vector<plan::BufferId> above = {},
                       plan::RegionId in = 0) {
    const auto id = add(plan.buffers, {Place::Arena, DType::F32, elements, 0, std::move(above)});
    plan.regions[in].arena.push_back(id);
    plan.regions[in].arena_step = static_cast<int32_t>(plan.regions[in].steps.size());
    return id;
  }
  plan::Operand weight(const Tensor& tensor) {
    const int64_t offset = round_up(executable.weights_bytes(), kBufferAlignment);
    executable.weights.push_back({offset, tensor.byte_size(), [tensor](std::span<std::byte> to) {
                                    std::copy_n(tensor.bytes(), to.size(), to.begin());
                                  }});
    const plan::Buffer buffer{Place::Weights, tensor.dtype(), constant(tensor.size()), offset};
    plan::Operand operand{add(plan.buffers, buffer), true};
    for (const int64_t extent : tensor.extents()) operand.shape.push_back(constant(extent));
    return operand;
  }

  plan::BufferId input(plan::Port port) {
    plan.regions[0].inputs.push_back(heap(port.dtype));
    plan.inputs.push_back(std::move(port));
    return plan.regions[0].inputs.back();
  }
  void output(plan::Operand operand) {
    plan.outputs.push_back({.name = "output", .ranked = false});
    plan.regions[0].results.push_back(std::move(operand));
  }

  // Machine code that jumps to `function`, and so runs only in this process.
  int32_t kernel(KernelFunction function) {
    const int32_t id = add(plan.kernels, {"jump", std::ssize(executable.code)});
#if defined(__x86_64__)
    emit(uint16_t{0xb848});  // movabs rax, function
    emit(function);
    emit(uint16_t{0xe0ff});  // jmp rax
#else
    emit(std::array<uint32_t, 2>{0x58000050, 0xd61f0200});  // ldr x16, .+8; br x16
    emit(function);
#endif
    return id;
  }

  Executable executable;
  plan::Plan& plan = executable.plan;

 private:
  template <class T>
  static int32_t add(std::vector<T>& items, T item) {
    items.push_back(std::move(item));
    return static_cast<int32_t>(items.size() - 1);
  }

  template <class T>
  void emit(const T& value) {
    const auto bytes = std::as_bytes(std::span(&value, 1));
    executable.code.insert(executable.code.end(), bytes.begin(), bytes.end());
  }
};

}  // namespace onnxc::runtime
