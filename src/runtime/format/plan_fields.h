// The schema of a plan: each struct's fields, with numbers for the file and names for the text
// form.
//
// Stored programs rely on these numbers. Add fields; never change or reuse a number.
#pragma once

#include <concepts>
#include <type_traits>

#include "runtime/format/plan.h"

namespace onnxc::runtime::plan {

// What a field's integers are the indices of.
enum class Id : uint8_t { None, Expression, Buffer, Region, Kernel, Symbol };

struct Field {
  uint32_t number;
  const char* name;
  Id id = Id::None;
};

// The struct T, const for the writer and mutable for the reader.
template <class Given, class T>
concept Either = std::same_as<std::remove_const_t<Given>, T>;

void visit_fields(Either<Expression> auto& expression, auto& field) {
  field({1, "op"}, expression.op);
  field({2, "value"}, expression.value);
  field({3, "left", Id::Expression}, expression.left);
  field({4, "right", Id::Expression}, expression.right);
}

void visit_fields(Either<Buffer> auto& buffer, auto& field) {
  field({1, "place"}, buffer.place);
  field({2, "dtype"}, buffer.dtype);
  field({3, "elements", Id::Expression}, buffer.elements);
  field({4, "weights_offset"}, buffer.weights_offset);
  field({5, "above", Id::Buffer}, buffer.above);
  field({6, "strings"}, buffer.strings);
  field({7, "on_device"}, buffer.on_device);
}

void visit_fields(Either<Operand> auto& operand, auto& field) {
  field({1, "buffer", Id::Buffer}, operand.buffer);
  field({2, "reshaped"}, operand.reshaped);
  field({3, "shape", Id::Expression}, operand.shape);
}

void visit_fields(Either<Address> auto& address, auto& field) {
  field({1, "buffer", Id::Buffer}, address.buffer);
  field({2, "byte_offset", Id::Expression}, address.byte_offset);
}

void visit_fields(Either<CallKernel> auto& call, auto& field) {
  field({1, "kernel", Id::Kernel}, call.kernel);
  field({2, "buffers"}, call.buffers);
  field({3, "parameters", Id::Expression}, call.parameters);
  field({4, "tasks", Id::Expression}, call.tasks);
  field({5, "scratch_bytes", Id::Expression}, call.scratch_bytes);
  field({6, "index_checks"}, call.index_checks);
  field({7, "operations", Id::Expression}, call.operations);
  field({8, "bytes_moved", Id::Expression}, call.bytes_moved);
  field({9, "is_alternative"}, call.is_alternative);
}

void visit_fields(Either<CheckGuard> auto& guard, auto& field) {
  field({1, "condition", Id::Expression}, guard.condition);
  field({2, "kind"}, guard.kind);
  field({3, "texts"}, guard.texts);
  field({4, "values", Id::Expression}, guard.values);
}

void visit_fields(Either<BindSymbol> auto& bind, auto& field) {
  field({1, "symbol", Id::Symbol}, bind.symbol);
  field({2, "buffer", Id::Buffer}, bind.buffer);
  field({3, "axis"}, bind.axis);
}

void visit_fields(Either<WriteDims> auto& write, auto& field) {
  field({1, "buffer", Id::Buffer}, write.buffer);
  field({2, "elements", Id::Expression}, write.elements);
}

void visit_fields(Either<CallLibrary::Attribute> auto& attribute, auto& field) {
  field({1, "name"}, attribute.name);
  field({2, "integers"}, attribute.integers);
  field({3, "texts"}, attribute.texts);
}

void visit_fields(Either<CallLibrary> auto& library, auto& field) {
  field({1, "name"}, library.name);
  field({2, "attributes"}, library.attributes);
  field({3, "operands"}, library.operands);
  field({4, "results", Id::Buffer}, library.results);
}

void visit_fields(Either<Evaluate> auto& evaluate, auto& field) {
  field({1, "graph"}, evaluate.graph);
  field({2, "reason"}, evaluate.reason);
  field({3, "scalars", Id::Expression}, evaluate.scalars);
  field({4, "operands"}, evaluate.operands);
  field({5, "results", Id::Buffer}, evaluate.results);
}

void visit_fields(Either<Branch> auto& branch, auto& field) {
  field({1, "condition"}, branch.condition);
  field({2, "then_region", Id::Region}, branch.then_region);
  field({3, "else_region", Id::Region}, branch.else_region);
  field({4, "results", Id::Buffer}, branch.results);
}

void visit_fields(Either<Loop::Stack> auto& stack, auto& field) {
  field({1, "dtype"}, stack.dtype);
  field({2, "empty_shape", Id::Expression}, stack.empty_shape);
}

void visit_fields(Either<Loop> auto& loop, auto& field) {
  field({1, "max_iterations"}, loop.max_iterations);
  field({2, "condition"}, loop.condition);
  field({3, "carried"}, loop.carried);
  field({4, "body", Id::Region}, loop.body);
  field({5, "stacks"}, loop.stacks);
  field({6, "results", Id::Buffer}, loop.results);
}

void visit_fields(Either<Offload::Value> auto& value, auto& field) {
  field({1, "kind"}, value.kind);
  field({2, "dtype"}, value.dtype);
  field({3, "shape", Id::Expression}, value.shape);
  field({4, "operands"}, value.operands);
  field({5, "parameters", Id::Expression}, value.parameters);
  field({6, "nodes"}, value.nodes);
  field({7, "in_memory"}, value.in_memory);
  field({8, "address"}, value.address);
  field({9, "strides", Id::Expression}, value.strides);
}

void visit_fields(Either<Offload> auto& offload, auto& field) {
  field({1, "values"}, offload.values);
  field({2, "operations", Id::Expression}, offload.operations);
}

void visit_fields(Either<Transfer> auto& transfer, auto& field) {
  field({1, "from", Id::Buffer}, transfer.from);
  field({2, "to", Id::Buffer}, transfer.to);
  field({3, "reason"}, transfer.reason);
}

void visit_fields(Either<Step> auto& step, auto& field) {
  field({1, "nodes"}, step.nodes);
  field({2, "allocates", Id::Buffer}, step.allocates);
  field({3, "releases", Id::Buffer}, step.releases);
  field.template one_of<CallKernel>({4, "call_kernel"}, step.action);
  field.template one_of<CheckGuard>({5, "check_guard"}, step.action);
  field.template one_of<BindSymbol>({6, "bind_symbol"}, step.action);
  field.template one_of<WriteDims>({7, "write_dims"}, step.action);
  field.template one_of<Evaluate>({8, "evaluate"}, step.action);
  field.template one_of<Branch>({9, "branch"}, step.action);
  field.template one_of<Loop>({10, "loop"}, step.action);
  field.template one_of<Offload>({11, "offload"}, step.action);
  field.template one_of<CallLibrary>({12, "call_library"}, step.action);
  field.template one_of<Transfer>({13, "transfer"}, step.action);
}

void visit_fields(Either<Region> auto& region, auto& field) {
  field({1, "inputs", Id::Buffer}, region.inputs);
  field({2, "steps"}, region.steps);
  field({3, "results"}, region.results);
  field({4, "arena", Id::Buffer}, region.arena);
  field({5, "arena_step"}, region.arena_step);
}

void visit_fields(Either<Kernel> auto& kernel, auto& field) {
  field({1, "name"}, kernel.name);
  field({2, "code_offset"}, kernel.code_offset);
  field({3, "threads"}, kernel.threads);
  field({4, "shared_bytes"}, kernel.shared_bytes);
}

void visit_fields(Either<KnownAnswer> auto& check, auto& field) {
  field({1, "instruction"}, check.instruction);
  field({2, "kernel", Id::Kernel}, check.kernel);
  field({3, "input"}, check.input);
  field({4, "expected"}, check.expected);
}

void visit_fields(Either<DeclaredAxis> auto& axis, auto& field) {
  field({1, "extent"}, axis.extent);
  field({2, "name"}, axis.name);
}

void visit_fields(Either<Port> auto& port, auto& field) {
  field({1, "name"}, port.name);
  field({2, "declared"}, port.declared);
  field({3, "containers"}, port.containers);
  field({4, "dtype"}, port.dtype);
  field({5, "key"}, port.key);
  field({6, "ranked"}, port.ranked);
  field({7, "extents"}, port.extents);
  field({8, "optional"}, port.optional);
  field({9, "default_value"}, port.default_value);
  field({10, "declared_axes"}, port.declared_axes);
}

void visit_fields(Either<Node> auto& node, auto& field) {
  field({1, "name"}, node.source.name);
  field({2, "op_type"}, node.source.op_type);
  field({3, "opset"}, node.source.opset);
  field({4, "output_types"}, node.output_types);
  field({5, "why_not_offloaded"}, node.why_not_offloaded);
  field({6, "why_not_fused"}, node.why_not_fused);
}

void visit_fields(Either<About::Entry> auto& entry, auto& field) {
  field({1, "key"}, entry.key);
  field({2, "value"}, entry.value);
}

void visit_fields(Either<About> auto& about, auto& field) {
  field({1, "producer"}, about.producer);
  field({2, "domain"}, about.domain);
  field({3, "version"}, about.version);
  field({4, "description"}, about.description);
  field({5, "graph_description"}, about.graph_description);
  field({6, "metadata"}, about.metadata);
}

void visit_fields(Either<BackendRecord> auto& backend, auto& field) {
  field({1, "name"}, backend.name);
  field({2, "revision"}, backend.revision);
  field({3, "folder"}, backend.folder);
}

void visit_fields(Either<Plan> auto& plan, auto& field) {
  field({1, "name"}, plan.name);
  field({2, "target"}, plan.target);
  field({3, "cpu_features"}, plan.cpu_features);
  field({4, "inputs"}, plan.inputs);
  field({5, "outputs"}, plan.outputs);
  field({6, "folded_inputs"}, plan.folded_inputs);
  field({7, "nodes"}, plan.nodes);
  field({8, "symbol_count"}, plan.symbol_count);
  field({9, "expressions"}, plan.expressions);
  field({10, "buffers"}, plan.buffers);
  field({11, "kernels"}, plan.kernels);
  field({12, "regions"}, plan.regions);
  field({13, "about"}, plan.about);
  field({14, "backend"}, plan.backend);
  field({15, "constant_names"}, plan.constant_names);
  field({16, "is_for_gpu"}, plan.is_for_gpu);
  field({17, "known_answers"}, plan.known_answers);
}

}  // namespace onnxc::runtime::plan
