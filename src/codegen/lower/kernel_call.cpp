#include "codegen/lower/kernel_call.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "ir/evaluator/evaluate.h"

namespace onnxc::codegen {

int32_t Kernels::add(opt::PlanBuilder& plan, const std::string& name, loop::Function function) {
  const auto [entry, is_new] = numbers.try_emplace(function);
  if (is_new) {
    entry->second = plan.add_kernel(name);
    functions.push_back(std::move(function));
  }
  return entry->second;
}

KernelCall::KernelCall(const KernelLowering& context, const Shape& shape, Axes order,
                       const Axes& reduced)
    : graph_(context.graph),
      plan_(context.plan),
      kernels_(context.kernels),
      shape_(shape),
      order_(std::move(order)),
      fusion_{.extents = opt::permuted(shape, order_),
              .is_for_gpu = context.target.gpu.has_value()} {
  for (int loop = 0; loop < std::ssize(order_); ++loop)
    if (std::count(reduced.begin(), reduced.end(), order_[loop]) != 0)
      fusion_.reduced.push_back(loop);
}

int KernelCall::add_buffer(const View& view, Dim elements_touched) {
  call_.buffers.push_back(plan_.address(view));
  if (view.id != kHandedOn)
    bytes_moved_ = bytes_moved_ + elements_touched * (bit_width(view.dtype) / 8);
  return static_cast<int>(call_.buffers.size()) - 1;
}

Access KernelCall::access(const View& view, const Shape& strides) {
  Dim elements = 1;
  for (size_t axis = 0; axis < view.shape.size(); ++axis)
    if (view.strides[axis] != 0) elements = elements * view.shape[axis];
  Access result = {.buffer = add_buffer(view, elements),
                   .strides = opt::permuted(strides, order_),
                   .offset = view.offset};
  for (const Dim stride : result.strides)
    byte_strides_[result.buffer].push_back(stride * (bit_width(view.dtype) / 8));
  return result;
}

Access KernelCall::indexed_access(const View& data, const Primitive& primitive, const Axes& follows,
                                  std::span<const TermId> indices) {
  Access result = {.buffer = add_buffer(data, product(shape_)),
                   .check = static_cast<int>(call_.index_checks.size()),
                   .offset = data.offset};
  call_.index_checks.push_back(primitive.origins.empty() ? plan::kNone : primitive.origins.front());
  // A gather's result may have size 1 along an axis of the loops.
  const Shape& followed = primitive.op() == Op::Gather ? primitive.type.shape : shape_;
  Shape strides(shape_.size());
  for (size_t axis = 0; axis < follows.size(); ++axis) {
    if (follows[axis] == kIndexed) {
      result.indexed.push_back(
          {indices[result.indexed.size()], data.shape[axis], data.strides[axis]});
    } else if (followed[follows[axis]] != 1) {
      strides[follows[axis]] = strides[follows[axis]] + data.strides[axis];
    }
  }
  result.strides = opt::permuted(strides, order_);
  return result;
}

TermId KernelCall::add(Term term) {
  fusion_.terms.push_back(std::move(term));
  return static_cast<TermId>(fusion_.terms.size()) - 1;
}

TermId KernelCall::read(const View& view) {
  if (view.source == View::Source::Position) {
    return add({.kind = Term::Kind::Position,
                .dtype = view.dtype,
                .access = {.strides = opt::permuted(view.strides, order_)},
                .start = view.offset});
  }
  if (view.source == View::Source::Constant && product(graph_.at(view.id).type.shape) == 1)
    return add({.kind = Term::Kind::Literal,
                .dtype = view.dtype,
                .literal = evaluate_constant(graph_, view.id)});
  return add({.kind = Term::Kind::Load, .dtype = view.dtype, .access = access(view, view.strides)});
}

void KernelCall::write(const View& view, TermId term) {
  elements_written_ = max(elements_written_, product(view.shape));
  fusion_.stores.push_back({access(view, view.strides), term, Combiner::Replace});
}

void KernelCall::write(Access access, TermId term, Combiner combiner) {
  elements_written_ = max(elements_written_, product(shape_));
  fusion_.stores.push_back({std::move(access), term, combiner});
}

int KernelCall::fill(const View& view) {
  elements_written_ = max(elements_written_, product(view.shape));
  return add_buffer(view, product(view.shape));
}

void KernelCall::take_rows(Dim rows) {
  std::fill(fusion_.extents.begin(), fusion_.extents.end() - 2, 1);
  fusion_.extents[fusion_.extents.size() - 2] = rows;
}

std::vector<std::optional<StridedBuffer>> KernelCall::adopt_buffers(const KernelCall& stage) {
  std::vector<std::optional<StridedBuffer>> buffers(stage.call_.buffers.size());
  for (int i = 0; i < std::ssize(buffers); ++i) {
    if (stage.call_.buffers[i].buffer == kHandedOn) continue;
    buffers[i] = {static_cast<int>(call_.buffers.size()), stage.byte_strides_.at(i)};
    call_.buffers.push_back(stage.call_.buffers[i]);
  }
  bytes_moved_ = bytes_moved_ + stage.bytes_moved_;
  elements_written_ = stage.elements_written_;
  return buffers;
}

Fusion KernelCall::adopt(const KernelCall& part) {
  Fusion fusion = part.fusion_;
  const auto renumber = [&](Access& access) {
    access.buffer += static_cast<int>(call_.buffers.size());
    access.check += static_cast<int>(call_.index_checks.size());
  };
  for (Term& term : fusion.terms) renumber(term.access);
  for (Store& store : fusion.stores) renumber(store.access);
  if (!fusion.stores.empty()) elements_written_ = 1;  // Each part has its own `tasks_of`.
  std::ranges::copy(part.call_.buffers, std::back_inserter(call_.buffers));
  std::ranges::copy(part.call_.index_checks, std::back_inserter(call_.index_checks));
  bytes_moved_ = bytes_moved_ + part.bytes_moved_;
  return fusion;
}

void KernelCall::add_step(const GeneratedKernel& kernel, opt::PlanBuilder::Nodes nodes) {
  loop::Function function = kernel.function;
  if (fusion_.is_for_gpu) {
    function.launch.buffers = static_cast<int>(call_.buffers.size());
    function.launch.parameters = static_cast<int>(kernel.parameters.size());
  }
  call_.kernel = kernels_.add(plan_, kernel.name, std::move(function));
  call_.parameters = plan_.expressions(kernel.parameters);
  call_.tasks = plan_.expression(tasks_of(kernel));
  call_.scratch_bytes = plan_.expression(kernel.scratch_bytes);
  call_.operations = plan_.expression(kernel.operations);
  call_.bytes_moved = plan_.expression(bytes_moved_);
  plan_.add_step(call_, std::move(nodes));
  call_.is_alternative = false;
}

void KernelCall::add_alternative(GeneratedKernel kernel, const Condition& condition,
                                 opt::PlanBuilder::Nodes nodes) {
  if (condition.disproved()) return;
  kernel.tasks = choose(condition, kernel.tasks, 0);
  call_.is_alternative = std::exchange(has_alternatives_, true);
  add_step(kernel, std::move(nodes));
}

}  // namespace onnxc::codegen
