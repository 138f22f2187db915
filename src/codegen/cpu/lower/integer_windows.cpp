// Describes integer convolutions in narrow groups to their generator.
#include <algorithm>
#include <cstring>

#include "codegen/cpu/generators/integer_window.h"
#include "codegen/cpu/lower/anchors.h"
#include "codegen/lower/weights.h"
#include "ir/evaluator/evaluate.h"
#include "ir/evaluator/offsets.h"
#include "opt/passes/dot_products.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::codegen::cpu {
namespace {

// No other form of a constant begins with these numbers.
constexpr int64_t kWeightsForm = -3;
constexpr int64_t kSourcesForm = -5;

IntegerWindow describe(const Graph& graph, const Primitive& primitive) {
  const auto& convolution = std::get<Convolution>(primitive.operation);
  const Type& input = graph.at(primitive.operands[0]).type;
  const Type& filters = graph.at(primitive.operands[1]).type;
  IntegerWindow op = {.input_dtype = input.dtype,
                      .filters_dtype = filters.dtype,
                      .window = convolution.window,
                      .groups = convolution.groups,
                      .members = filters.shape[1].constant(),
                      .outputs = filters.shape[0].constant() / convolution.groups,
                      .input_spatial = Shape(input.shape.begin() + 2, input.shape.end())};
  op.window.sizes.assign(filters.shape.begin() + 2, filters.shape.end());
  return op;
}

WordLayout words_of(const IntegerWindow& op, const Primitive& primitive, const Target& target) {
  const Shape& shape = primitive.type.shape;
  return choose_words(op, opt::permuted(shape, opt::nhwc(shape.size())), target);
}

// The generator copies whole rows, with what lies between their pixels.
void add_input(const Lowering& context, ValueId id, KernelCall& call, IntegerWindow& op) {
  const int64_t channels = op.groups * op.members;
  View input = context.storage.in_memory(id);
  const Dim step = input.shape.back() == 1 ? channels : input.strides.back();
  const bool is_close = input.strides[1] == 1 && step.is_constant() &&
                        step.constant() >= channels &&
                        step.constant() <= (2 * channels) + runtime::kBufferAlignment;
  if (!is_close) input = context.storage.in_order(id, opt::nhwc(input.shape.size()));
  op.pixel_bytes = is_close ? step.constant() : channels;
  op.input = call.access(input, input.strides);
}

std::vector<int64_t> form_of(int64_t kind, const IntegerWindow& op, const WordLayout& layout) {
  std::vector<int64_t> form = {kind,       op.groups,    op.members,
                               op.outputs, layout.parts, layout.result_rows};
  form.insert(form.end(), layout.row_taps.begin(), layout.row_taps.end());
  for (const Dim size : op.window.sizes) form.push_back(size.constant());
  return form;
}

View packed_weights(const Lowering& context, const View& filters, const IntegerWindow& op,
                    const WordLayout& layout) {
  std::vector<int64_t> form = form_of(kWeightsForm, op, layout);
  Extents extents;
  eval::Strides strides;
  for (size_t axis = 0; axis < filters.shape.size(); ++axis) {
    extents.push_back(filters.shape[axis].constant());
    strides.push_back(filters.strides[axis].constant());
  }
  form.insert(form.end(), strides.begin(), strides.end());
  form.push_back(filters.offset.constant());
  const auto fill = [=, id = filters.id, first = form.back()](const Graph& graph,
                                                              std::span<std::byte> to) {
    const std::vector<int64_t> values =
        eval::copy_view(evaluate_constant(graph, id), extents, strides, first).to_integers();
    std::vector<int64_t> weights = weight_sources(op, layout);
    for (int64_t& weight : weights) weight = weight == kZeroWeight ? 0 : values[weight];
    const Tensor tensor =
        Tensor::of_integers(layout.weights_dtype(), {std::ssize(weights)}, weights);
    std::copy_n(tensor.bytes(), tensor.byte_size(), to.begin());
  };
  return context.plan.transformed(filters.id, std::move(form), layout.weights_dtype(),
                                  weight_count(op, layout), fill);
}

View arranged_weights(const Lowering& context, const Primitive& convolution,
                      const IntegerWindow& op, const WordLayout& layout) {
  const ValueId id = convolution.operands[1];
  const int64_t count = weight_count(op, layout);
  const View sources = context.plan.transformed(
      id, form_of(kSourcesForm, op, layout), DType::I64, count,
      [=](const Graph&, std::span<std::byte> to) {
        std::memcpy(to.data(), weight_sources(op, layout).data(), to.size());
      });
  const View filters = context.storage.whole(id);
  View weights = context.plan.allocate(layout.weights_dtype(), {count}, {0});
  KernelCall call(context, weights.shape, {0});
  const int from = call.access(filters, {0}).buffer;
  const int places = call.access(sources, {1}).buffer;
  call.add_step(generate_weight_arrangement(op, layout, from, places, call.fill(weights)),
                convolution.origins);
  return weights;
}

}  // namespace

bool is_integer_window(const Graph& graph, const Primitive& anchor) {
  return opt::has_narrow_integer_groups(graph, anchor) &&
         bit_width(graph.at(anchor.operands[0]).type.dtype) == 8;
}

int64_t integer_rows_per_task(const Lowering& context, const Primitive& convolution) {
  return words_of(describe(context.graph, convolution), convolution, context.target).result_rows;
}

GeneratedKernel generate_integer_groups(const Lowering& context, const Primitive& convolution,
                                        KernelCall& call) {
  IntegerWindow op = describe(context.graph, convolution);
  const WordLayout layout = words_of(op, convolution, context.target);
  const Shape no_strides(convolution.type.shape.size());
  add_input(context, convolution.operands[0], call, op);
  const View& filters = context.storage.view(convolution.operands[1]);
  const View weights = can_pack(filters, 0) ? packed_weights(context, filters, op, layout)
                                            : arranged_weights(context, convolution, op, layout);
  op.weights = call.access(weights, no_strides).buffer;
  if (convolution.operands.size() > 2)
    op.fill = call.access(context.storage.in_memory(convolution.operands[2]), no_strides).buffer;
  return generate_integer_window(call.fusion(), op, layout, context.target);
}

}  // namespace onnxc::codegen::cpu
