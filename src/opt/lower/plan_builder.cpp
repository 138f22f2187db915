#include "opt/lower/plan_builder.h"

#include <algorithm>
#include <utility>

#include "base/support/checked.h"
#include "ir/evaluator/evaluate.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::opt {
namespace {

using Place = plan::Buffer::Place;

plan::Expression::Op plan_op(DimParts::Op op) {
  using Op = plan::Expression::Op;
  switch (op) {
    case DimParts::Op::Constant:
      return Op::Constant;
    case DimParts::Op::Symbol:
      return Op::Symbol;
    case DimParts::Op::Add:
      return Op::Add;
    case DimParts::Op::Multiply:
      return Op::Multiply;
    case DimParts::Op::FloorDivide:
      return Op::FloorDivide;
    case DimParts::Op::Min:
      return Op::Min;
    case DimParts::Op::Max:
      return Op::Max;
    case DimParts::Op::Broadcast:
      return Op::Broadcast;
  }
  ONNXC_UNREACHABLE();
}

void copy_bytes(const Tensor& tensor, std::span<std::byte> to) {
  std::copy_n(tensor.bytes(), tensor.byte_size(), to.data());
}

plan::Port describe_port(const Port& port, const Primitive& value) {
  const Type& type = value.type;
  plan::Port result = {.name = port.name,
                       .declared = port.declared,
                       .containers = type.containers,
                       .dtype = type.dtype,
                       .key = type.key,
                       .ranked = type.ranked};
  if (result.declared.empty()) result.declared = to_string(type);
  for (const Dim dim : type.shape)
    result.extents.push_back(dim.is_constant() ? dim.constant() : plan::kNone);
  // Where a guard has fixed an input's size, the guard has the better message.
  for (const Binding& binding : value.bindings)
    if (binding.axis != kScalarValue) result.extents[binding.axis] = plan::kNone;
  return result;
}

}  // namespace

PlanBuilder::PlanBuilder(const std::shared_ptr<const Graph>& graph)
    : graph_(graph), hints_(graph->dims()) {}

plan::ExpressionId PlanBuilder::append(const plan::Expression& expression) {
  plan_.expressions.push_back(expression);
  return static_cast<plan::ExpressionId>(plan_.expressions.size()) - 1;
}

plan::ExpressionId PlanBuilder::expression(Dim dim) {
  if (const auto known = expressions_.find(dim); known != expressions_.end()) return known->second;
  if (dim.is_constant()) return expressions_[dim] = append({.value = dim.constant()});
  walker_.walk(dim, [&](Dim part, const DimParts& parts) {
    const plan::Expression::Op op = plan_op(parts.op);
    plan::ExpressionId id =
        parts.operands.empty() ? append({op, parts.value}) : expression(parts.operands[0]);
    for (size_t i = 1; i < parts.operands.size(); ++i)
      id = append({op, 0, id, expression(parts.operands[i])});
    expressions_[part] = id;
  });
  return expressions_.at(dim);
}

std::vector<plan::ExpressionId> PlanBuilder::expressions(const Shape& dims) {
  std::vector<plan::ExpressionId> ids;
  ids.reserve(dims.size());
  for (const Dim dim : dims) ids.push_back(expression(dim));
  return ids;
}

plan::BufferId PlanBuilder::add_buffer(plan::Buffer buffer, Dim elements) {
  elements_.push_back(elements);
  plan_.buffers.push_back(std::move(buffer));
  return static_cast<plan::BufferId>(plan_.buffers.size()) - 1;
}

View PlanBuilder::allocate(DType dtype, const Shape& shape, const Axes& order) {
  const Dim elements = product(shape);
  View view = dense_view(dtype, shape, order);
  view.id = add_buffer({Place::Arena, dtype, expression(max(elements, 0))}, elements);
  return view;
}

View PlanBuilder::heap_buffer(const Type& type) {
  const Shape shape = type.is_tensor() ? type.shape : Shape();
  View view = dense_view(type.dtype, shape, row_major(shape.size()));
  view.id = add_buffer({Place::Heap, type.dtype}, product(shape));
  return view;
}

plan::BufferId PlanBuilder::weights_buffer(int64_t offset, DType dtype, int64_t elements) {
  return add_buffer({Place::Weights, dtype, expression(elements), offset}, elements);
}

plan::BufferId PlanBuilder::strings_buffer(const Tensor& tensor) {
  const plan::BufferId id = weights_buffer(0, DType::String, tensor.size());
  const std::span<const std::string> strings = tensor.elements<std::string>();
  plan_.buffers[id].strings.assign(strings.begin(), strings.end());
  return id;
}

int64_t PlanBuilder::add_weights(int64_t bytes, Fill fill) {
  const int64_t end =
      weights_.empty() ? 0 : checked_add(weights_.back().offset, weights_.back().bytes);
  weights_.push_back(
      {round_up(end, runtime::kBufferAlignment), bytes,
       [graph = graph_, fill = std::move(fill)](std::span<std::byte> to) { fill(*graph, to); }});
  return weights_.back().offset;
}

View PlanBuilder::transformed(ValueId constant, std::vector<int64_t> form, DType dtype,
                              int64_t elements, Fill fill) {
  const auto* stored = std::get_if<Constant>(&graph_->at(constant).operation);
  const std::byte* start = stored != nullptr ? stored->tensor.bytes() : nullptr;
  const int64_t bytes = byte_size(dtype, elements);
  const auto [entry, is_new] =
      offsets_.try_emplace({start, start != nullptr ? bytes : constant, std::move(form)});
  if (is_new) entry->second = add_weights(bytes, std::move(fill));
  View view = dense_view(dtype, {elements}, {0});
  view.id = weights_buffer(entry->second, dtype, elements);
  return view;
}

plan::BufferId PlanBuilder::buffer_of(const View& view) {
  if (view.source == View::Source::Buffer) return view.id;
  ONNXC_CHECK(view.source == View::Source::Constant);
  const Type& type = graph_->at(view.id).type;
  if (type.dtype == DType::String) return strings_buffer(evaluate_constant(*graph_, view.id));
  const auto copy = [id = view.id](const Graph& graph, std::span<std::byte> to) {
    for_each_constant_part(
        graph, id, [&](int64_t at, const Tensor& part) { copy_bytes(part, to.subspan(at)); });
  };
  return transformed(view.id, {}, type.dtype, element_count(type.extents()), copy).id;
}

plan::Address PlanBuilder::address(const View& view) {
  return {buffer_of(view), expression(view.offset * (bit_width(view.dtype) / 8))};
}

bool PlanBuilder::is_whole(const View& view) const {
  if (view.source == View::Source::Position || view.offset != 0 || !is_row_major(view))
    return false;
  const bool constant = view.source == View::Source::Constant;
  return product(view.shape) ==
         (constant ? product(graph_->at(view.id).type.shape) : elements_[view.id]);
}

plan::Operand PlanBuilder::operand(const View& view, const Type& type) {
  ONNXC_CHECK(is_whole(view));
  const plan::BufferId id = buffer_of(view);
  if (!type.is_ranked_tensor()) return {id};
  return {id, true, expressions(type.shape)};
}

plan::Operand PlanBuilder::operand(const Tensor& tensor) {
  const auto copy = [tensor](const Graph&, std::span<std::byte> to) { copy_bytes(tensor, to); };
  return {tensor.dtype() == DType::String ? strings_buffer(tensor)
                                          : weights_buffer(add_weights(tensor.byte_size(), copy),
                                                           tensor.dtype(), tensor.size()),
          true, expressions(to_shape(tensor.extents()))};
}

plan::RegionId PlanBuilder::add_region(const std::function<void()>& build) {
  add_postponed_steps();
  const auto id = static_cast<plan::RegionId>(plan_.regions.size());
  plan_.regions.emplace_back();
  const plan::RegionId outer = std::exchange(current_, id);
  build();
  add_postponed_steps();
  current_ = outer;
  return id;
}

void PlanBuilder::add_postponed_steps() {
  if (postponed_) std::exchange(postponed_, nullptr)();
}

void PlanBuilder::add_step(Action action, Nodes nodes) {
  add_postponed_steps();
  region().steps.push_back({.action = std::move(action), .nodes = std::move(nodes)});
}

int32_t PlanBuilder::add_kernel(std::string name) {
  plan_.kernels.push_back({.name = std::move(name)});
  return static_cast<int32_t>(plan_.kernels.size()) - 1;
}

void PlanBuilder::describe_model() {
  const ModelInfo& info = graph_->info();
  const Region& root = graph_->root();
  plan_.name = info.name;
  plan_.folded_inputs = info.folded_inputs;
  plan_.symbol_count = graph_->dims().symbol_count();
  for (const NodeRecord& node : info.nodes) plan_.nodes.push_back({node.source, node.output_types});
  for (size_t i = 0; i < root.inputs.size(); ++i) {
    const Port port = i < info.inputs.size() ? info.inputs[i] : Port();
    plan::Port& input = plan_.inputs.emplace_back(describe_port(port, graph_->at(root.inputs[i])));
    input.optional = port.fallback.has_value();
    if (port.fallback) input.default_value = operand(*port.fallback);
  }
  for (size_t i = 0; i < root.results.size(); ++i)
    plan_.outputs.push_back(describe_port(i < info.outputs.size() ? info.outputs[i] : Port(),
                                          graph_->at(root.results[i])));
}

runtime::Executable PlanBuilder::finish() {
  describe_model();
  return {.plan = std::move(plan_), .weights = std::move(weights_)};
}

}  // namespace onnxc::opt
