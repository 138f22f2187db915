// Checks that the parts of a plan fit together.
#include <fmt/core.h>

#include <limits>
#include <span>
#include <string_view>

#include "runtime/format/gpu_abi.h"
#include "runtime/format/kernel_abi.h"
#include "runtime/format/plan_codec.h"

namespace onnxc::runtime::plan {
namespace {

using Place = Buffer::Place;

void require(bool holds, std::string_view problem) {
  if (!holds)
    throw Error(Kind::DamagedProgram, fmt::format("the plan is inconsistent: {}", problem));
}

void require_index(int64_t index, size_t count, std::string_view what) {
  if (index < 0 || static_cast<size_t>(index) >= count)
    require(false, fmt::format("it refers to {} {}, of {}", what, index, count));
}

void require_dtype(DType dtype) {
  require(dtype_from_onnx(static_cast<int64_t>(dtype)).has_value(), "an element type is unknown");
}

class Validator {
 public:
  explicit Validator(const Plan& plan)
      : plan_(plan), region_used_(plan.regions.size()), arena_of_(plan.buffers.size(), kNone) {}

  void check_plan(int64_t code_bytes, int64_t weights_bytes) {
    require(plan_.symbol_count >= 0, "the number of symbols is negative");
    for (size_t id = 0; id < plan_.expressions.size(); ++id) check(plan_.expressions[id], id);
    for (const Buffer& buffer : plan_.buffers) check(buffer, weights_bytes);
    for (const Kernel& kernel : plan_.kernels) check(kernel, code_bytes);
    for (const KnownAnswer& known : plan_.known_answers)
      require_index(known.kernel, plan_.kernels.size(), "kernel");
    for (const Port& port : plan_.inputs) check(port);
    for (const Port& port : plan_.outputs) check(port);
    use_region(0, plan_.inputs.size(), plan_.outputs.size());
    for (size_t id = 0; id < plan_.regions.size(); ++id) check_arena(static_cast<RegionId>(id));
    for (const Region& region : plan_.regions) check(region);
  }

 private:
  void expression(ExpressionId id) const {
    require_index(id, plan_.expressions.size(), "expression");
  }

  void expressions(std::span<const ExpressionId> ids) const {
    for (const ExpressionId id : ids) expression(id);
  }

  const Buffer& buffer(BufferId id) const {
    require_index(id, plan_.buffers.size(), "buffer");
    return plan_.buffers[id];
  }

  void on_heap(BufferId id) const {
    require(buffer(id).place == Place::Heap, "a buffer that should be on the heap is not");
  }

  void on_heap_or_none(std::span<const BufferId> ids) const {
    for (const BufferId id : ids)
      if (id != kNone) on_heap(id);
  }

  void addressable(BufferId id) const {
    require(buffer(id).place != Place::Arena || arena_of_[id] != kNone, "a buffer is in no arena");
  }

  void on_host(BufferId id) const {
    require(!buffer(id).on_device, "the host would use a buffer that is on the GPU");
  }

  // Using each region once, and the first from outside, leaves no cycle for a run to enter.
  void use_region(RegionId id, size_t inputs, size_t results) {
    require_index(id, plan_.regions.size(), "region");
    require(!region_used_[id], "a region is used twice");
    region_used_[id] = true;
    const Region& region = plan_.regions[id];
    require(region.inputs.size() == inputs, "a region has the wrong number of inputs");
    require(region.results.empty() || region.results.size() == results,
            "a region has the wrong number of results");
  }

  void check(const Expression& expression, size_t id) const {
    require(expression.op <= Expression::Op::Broadcast, "an expression is of an unknown kind");
    if (expression.op == Expression::Op::Symbol) {
      require_index(expression.value, plan_.symbol_count, "symbol");
    } else if (expression.op != Expression::Op::Constant) {
      require_index(expression.left, id, "earlier expression");
      require_index(expression.right, id, "earlier expression");
    }
  }

  void check(const Kernel& kernel, int64_t code_bytes) const {
    constexpr int32_t kMostThreads = 1024;
    require_index(kernel.code_offset, code_bytes, "byte of code");
    require(!plan_.is_for_gpu ||
                (kernel.threads > 0 && kernel.threads <= kMostThreads && kernel.shared_bytes >= 0),
            "a kernel has a block that no GPU runs");
  }

  void check(const Buffer& buffer, int64_t weights_bytes) const {
    require(buffer.place <= Place::Weights, "a buffer is in an unknown place");
    require_dtype(buffer.dtype);
    require(!buffer.on_device || (plan_.is_for_gpu && buffer.dtype != DType::String),
            "a buffer is on a GPU, where it cannot be");
    if (buffer.place == Place::Heap) return;

    expression(buffer.elements);
    if (buffer.place == Place::Weights) check_weights(buffer, weights_bytes);
    require(buffer.place == Place::Weights || buffer.dtype != DType::String,
            "strings are in an arena");
  }

  void check_weights(const Buffer& buffer, int64_t weights_bytes) const {
    const Expression& elements = plan_.expressions[buffer.elements];
    const int64_t most = std::numeric_limits<int64_t>::max() / bit_width(buffer.dtype);
    require(elements.op == Expression::Op::Constant && elements.value >= 0 && elements.value < most,
            "a weight has no fixed size");
    if (buffer.dtype == DType::String)
      return require(elements.value == std::ssize(buffer.strings), "a constant lacks strings");
    const int64_t offset = buffer.weights_offset;
    require(offset >= 0 && offset % kBufferAlignment == 0, "a weight is misaligned");
    require(byte_size(buffer.dtype, elements.value) <= weights_bytes - offset,
            "a weight runs past the end of the weights");
  }

  void check(const Port& port) const {
    for (const Container container : port.containers)
      require(container <= Container::Map, "a container is of an unknown kind");
    require_dtype(port.dtype);
    require_dtype(port.key);
    for (const int64_t extent : port.extents) require(extent >= kNone, "an extent is negative");
    if (port.optional) check(port.default_value);
  }

  void check(const Operand& operand) const {
    require(buffer(operand.buffer).place != Place::Arena, "an operand is in an arena");
    expressions(operand.shape);
  }

  void check_for_host(const Operand& operand) const {
    check(operand);
    on_host(operand.buffer);
  }

  void check_arena(RegionId id) {
    const Region& region = plan_.regions[id];
    require_index(region.arena_step, region.steps.size() + 1, "step");
    for (const BufferId member : region.arena) {
      require(buffer(member).place == Place::Arena && arena_of_[member] == kNone,
              "an arena lists a buffer that is elsewhere");
      require(buffer(member).on_device == plan_.is_for_gpu, "a GPU's arena is on the host");
      for (const BufferId below : buffer(member).above) {
        require_index(below, plan_.buffers.size(), "buffer");
        require(arena_of_[below] == id, "a buffer lies above one that is not placed before it");
      }
      arena_of_[member] = id;
    }
  }

  void check(const Region& region) {
    on_heap_or_none(region.inputs);
    for (const Operand& result : region.results) check(result);
    for (const Step& step : region.steps) {
      for (const NodeId node : step.nodes) require_index(node, plan_.nodes.size(), "node");
      for (const BufferId id : step.allocates) {
        on_heap(id);
        expression(buffer(id).elements);
      }
      for (const BufferId id : step.releases) on_heap(id);
      std::visit([this](const auto& action) { check(action); }, step.action);
    }
  }

  void check(const CallKernel& call) const {
    require_index(call.kernel, plan_.kernels.size(), "kernel");
    for (const Address& address : call.buffers) {
      addressable(address.buffer);
      require(buffer(address.buffer).on_device == plan_.is_for_gpu,
              "a GPU's kernel would use a buffer that is on the host");
      expression(address.byte_offset);
    }
    require(
        !plan_.is_for_gpu ||
            call.buffers.size() + call.parameters.size() + kGpuParameterCount <= kMaxGpuParameters,
        "a kernel has more parameters than a GPU takes");
    expressions(call.parameters);
    expressions({{call.tasks, call.scratch_bytes, call.operations, call.bytes_moved}});
    for (const NodeId node : call.index_checks)
      if (node != kNone) require_index(node, plan_.nodes.size(), "node");
  }

  void check(const CheckGuard& guard) const {
    expression(guard.condition);
    expressions(guard.values);
    require(guard.values.size() <= guard.texts.size(), "a guard has more values than texts");
  }

  void check(const BindSymbol& bind) const {
    require_index(bind.symbol, plan_.symbol_count, "symbol");
    require(bind.axis >= kNone, "an axis is negative");
    if (bind.axis == kNone) {
      addressable(bind.buffer);
      on_host(bind.buffer);
    } else {
      on_heap(bind.buffer);
    }
  }

  void check(const WriteDims& write) const {
    addressable(write.buffer);
    on_host(write.buffer);
    const Buffer& to = buffer(write.buffer);
    const bool whole_bytes = is_integer(to.dtype) && bit_width(to.dtype) >= 8;
    require(to.place != Place::Weights && (whole_bytes || to.dtype == DType::Bool),
            "dimensions are written to a buffer that cannot take them");
    expressions(write.elements);
  }

  void check(const CallLibrary& call) const {
    for (const Operand& operand : call.operands) check_for_host(operand);
    on_heap_or_none(call.results);
  }

  void check(const Evaluate& evaluate) const {
    expressions(evaluate.scalars);
    for (const Operand& operand : evaluate.operands) check_for_host(operand);
    on_heap_or_none(evaluate.results);
  }

  void check(const Branch& branch) {
    check_for_host(branch.condition);
    use_region(branch.then_region, 0, branch.results.size());
    use_region(branch.else_region, 0, branch.results.size());
    on_heap_or_none(branch.results);
  }

  void check(const Loop& loop) {
    check_for_host(loop.max_iterations);
    check_for_host(loop.condition);
    for (const Operand& carried : loop.carried) check(carried);
    for (const Loop::Stack& stack : loop.stacks) {
      require_dtype(stack.dtype);
      expressions(stack.empty_shape);
    }
    require(loop.results.size() == loop.carried.size() + loop.stacks.size(),
            "a loop has the wrong number of results");
    use_region(loop.body, 1 + loop.carried.size(), 1 + loop.results.size());
    on_heap_or_none(loop.results);
  }

  void check(const Transfer& transfer) const {
    require(plan_.is_for_gpu, "a program for a CPU copies to or from a GPU");
    on_heap(transfer.from);
    on_heap(transfer.to);
  }

  void check(const Offload& offload) const {
    require(!plan_.is_for_gpu, "a program for a GPU has an offloaded subgraph");
    require(!plan_.backend.name.empty(), "a subgraph is offloaded to no back end");
    expression(offload.operations);
    for (size_t i = 0; i < offload.values.size(); ++i) {
      const Offload::Value& value = offload.values[i];
      require_dtype(value.dtype);
      expressions(value.shape);
      expressions(value.parameters);
      for (const int32_t operand : value.operands) require_index(operand, i, "earlier value");
      for (const NodeId node : value.nodes) require_index(node, plan_.nodes.size(), "node");
      require(value.in_memory || !value.operands.empty(), "a value comes from nowhere");
      if (value.kind == "constant")
        require(buffer(value.address.buffer).place == Place::Weights, "a constant is no weight");
      if (!value.in_memory) continue;
      addressable(value.address.buffer);
      expression(value.address.byte_offset);
      expressions(value.strides);
      require(value.strides.size() == value.shape.size(), "strides and shape differ in rank");
    }
  }

  const Plan& plan_;
  std::vector<bool> region_used_;
  std::vector<RegionId> arena_of_;
};

}  // namespace

void validate(const Plan& plan, int64_t code_bytes, int64_t weights_bytes) {
  Validator(plan).check_plan(code_bytes, weights_bytes);
}

}  // namespace onnxc::runtime::plan
