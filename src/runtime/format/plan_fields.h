// The schema of a stored plan: each struct's fields with their numbers, for writing and reading.
//
// Stored programs rely on these numbers. Add fields; never change or reuse a number.
#pragma once

#include <concepts>
#include <type_traits>

#include "runtime/format/plan.h"

namespace onnxc::runtime::plan {

// The struct T, const for the writer and mutable for the reader.
template <class Given, class T>
concept Either = std::same_as<std::remove_const_t<Given>, T>;

void visit_fields(Either<Expression> auto& expression, auto& field) {
  field(1, expression.op);
  field(2, expression.value);
  field(3, expression.left);
  field(4, expression.right);
}

void visit_fields(Either<Buffer> auto& buffer, auto& field) {
  field(1, buffer.place);
  field(2, buffer.dtype);
  field(3, buffer.elements);
  field(4, buffer.weights_offset);
  field(5, buffer.above);
}

void visit_fields(Either<Operand> auto& operand, auto& field) {
  field(1, operand.buffer);
  field(2, operand.reshaped);
  field(3, operand.shape);
}

void visit_fields(Either<Address> auto& address, auto& field) {
  field(1, address.buffer);
  field(2, address.byte_offset);
}

void visit_fields(Either<CallKernel> auto& call, auto& field) {
  field(1, call.kernel);
  field(2, call.buffers);
  field(3, call.parameters);
  field(4, call.tasks);
  field(5, call.scratch_bytes);
  field(6, call.index_checks);
  field(7, call.operations);
  field(8, call.bytes_moved);
}

void visit_fields(Either<CheckGuard> auto& guard, auto& field) {
  field(1, guard.slack);
  field(2, guard.kind);
  field(3, guard.texts);
  field(4, guard.values);
}

void visit_fields(Either<BindSymbol> auto& bind, auto& field) {
  field(1, bind.symbol);
  field(2, bind.buffer);
  field(3, bind.axis);
}

void visit_fields(Either<WriteDims> auto& write, auto& field) {
  field(1, write.buffer);
  field(2, write.elements);
}

void visit_fields(Either<Evaluate> auto& evaluate, auto& field) {
  field(1, evaluate.graph);
  field(2, evaluate.reason);
  field(3, evaluate.scalars);
  field(4, evaluate.operands);
  field(5, evaluate.results);
}

void visit_fields(Either<Branch> auto& branch, auto& field) {
  field(1, branch.condition);
  field(2, branch.then_region);
  field(3, branch.else_region);
  field(4, branch.results);
}

void visit_fields(Either<Loop::Stack> auto& stack, auto& field) {
  field(1, stack.dtype);
  field(2, stack.empty_shape);
}

void visit_fields(Either<Loop> auto& repeat, auto& field) {
  field(1, repeat.max_iterations);
  field(2, repeat.condition);
  field(3, repeat.carried);
  field(4, repeat.body);
  field(5, repeat.stacks);
  field(6, repeat.results);
}

void visit_fields(Either<Offload::Value> auto& value, auto& field) {
  field(1, value.kind);
  field(2, value.dtype);
  field(3, value.shape);
  field(4, value.operands);
  field(5, value.parameters);
  field(6, value.nodes);
  field(7, value.in_memory);
  field(8, value.address);
  field(9, value.strides);
}

void visit_fields(Either<Offload> auto& offload, auto& field) {
  field(1, offload.values);
  field(2, offload.operations);
}

void visit_fields(Either<Step> auto& step, auto& field) {
  field(1, step.nodes);
  field(2, step.allocates);
  field(3, step.releases);
  field.template one_of<CallKernel>(4, step.action);
  field.template one_of<CheckGuard>(5, step.action);
  field.template one_of<BindSymbol>(6, step.action);
  field.template one_of<WriteDims>(7, step.action);
  field.template one_of<Evaluate>(8, step.action);
  field.template one_of<Branch>(9, step.action);
  field.template one_of<Loop>(10, step.action);
  field.template one_of<Offload>(11, step.action);
}

void visit_fields(Either<Region> auto& region, auto& field) {
  field(1, region.inputs);
  field(2, region.steps);
  field(3, region.results);
  field(4, region.arena);
  field(5, region.arena_step);
}

void visit_fields(Either<Kernel> auto& kernel, auto& field) {
  field(1, kernel.name);
  field(2, kernel.code_offset);
}

void visit_fields(Either<DeclaredAxis> auto& axis, auto& field) {
  field(1, axis.extent);
  field(2, axis.name);
}

void visit_fields(Either<Port> auto& port, auto& field) {
  field(1, port.name);
  field(2, port.declared);
  field(3, port.containers);
  field(4, port.dtype);
  field(5, port.key);
  field(6, port.ranked);
  field(7, port.extents);
  field(8, port.optional);
  field(9, port.fallback);
  field(10, port.declared_axes);
}

void visit_fields(Either<Node> auto& node, auto& field) {
  field(1, node.source.name);
  field(2, node.source.op_type);
  field(3, node.source.opset);
  field(4, node.output_types);
  field(5, node.why_not_offloaded);
}

void visit_fields(Either<About::Entry> auto& entry, auto& field) {
  field(1, entry.key);
  field(2, entry.value);
}

void visit_fields(Either<About> auto& about, auto& field) {
  field(1, about.producer);
  field(2, about.domain);
  field(3, about.version);
  field(4, about.description);
  field(5, about.graph_description);
  field(6, about.metadata);
}

void visit_fields(Either<BackendRecord> auto& backend, auto& field) {
  field(1, backend.name);
  field(2, backend.revision);
  field(3, backend.folder);
}

void visit_fields(Either<Plan> auto& plan, auto& field) {
  field(1, plan.name);
  field(2, plan.target);
  field(3, plan.cpu_features);
  field(4, plan.inputs);
  field(5, plan.outputs);
  field(6, plan.folded_inputs);
  field(7, plan.nodes);
  field(8, plan.symbol_count);
  field(9, plan.expressions);
  field(10, plan.buffers);
  field(11, plan.kernels);
  field(12, plan.regions);
  field(13, plan.about);
  field(14, plan.backend);
  field(15, plan.constant_names);
}

}  // namespace onnxc::runtime::plan
