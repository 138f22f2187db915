// Chooses the generator for an anchor, and describes windows to theirs.
#include "codegen/cpu/lower/anchors.h"

#include <algorithm>
#include <bit>

#include "codegen/cpu/generators/contraction.h"
#include "codegen/cpu/generators/window.h"
#include "codegen/cpu/lower/packing.h"
#include "codegen/fusion/elementwise.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr int64_t kNarrowGroup = 8;  // Channels; more where a vector holds more.
// With fewer channels, a dense convolution's innermost loop runs along the taps, in any layout.
constexpr int64_t kFewestNhwcChannels = 8;
// Such a convolution pads its input in memory, unless its steps would make that vast.
constexpr int64_t kLongestPaddedStep = 4096;

// For each vector of channels, [members of a group, taps..., lanes]. The view is of the first.
View packed_filters(const Lowering& context, const View& filters, const Axes& order, int lanes) {
  const auto axis = [&](size_t i) {
    return PanelLayout::Axis{filters.shape[i].constant(), filters.strides[i].constant()};
  };
  PanelLayout layout = {.element_bytes = element_bytes(filters.dtype),
                        .columns = axis(0),
                        .depth = axis(1),
                        .width = lanes,
                        .block_depth = 1};
  for (size_t i = 2; i < order.size(); ++i) layout.taps.push_back(axis(i));
  Shape panel = filters.shape;
  panel[0] = lanes;
  View result = opt::dense_view(filters.dtype, panel, order);
  result.id = packed(context.plan, filters, layout).id;
  result.shape = filters.shape;
  return result;
}

void add_filters(const Lowering& context, const Primitive& convolution, KernelCall& call,
                 WindowOperation& op) {
  const ValueId id = convolution.operands[1];
  const View& given = context.storage.view(id);
  Axes order = opt::row_major(given.shape.size());
  std::rotate(order.begin(), order.begin() + 1, order.end());
  op.packed = can_pack(given, 0) && given.shape[0] != 0;
  const View filters =
      op.packed ? packed_filters(context, given, order, window_lanes(call.fusion(), context.target))
                : context.storage.in_order(id, order);
  Shape strides = filters.strides;
  op.group = static_cast<int>(filters.shape[1].constant());
  const int64_t groups = std::get<Convolution>(convolution.operation).groups;
  op.multiplier = static_cast<int>(filters.shape[0].constant() / groups / op.group);
  op.member_stride = strides[1];
  strides[1] = std::exchange(strides[0], 0);
  op.weights = call.access(filters, strides);
}

GeneratedKernel generate_sliding(const Lowering& context, const Primitive& primitive,
                                 const Window& window, Combiner combiner, KernelCall& call) {
  const View input = window_input(context, primitive);
  WindowOperation op = {.dtype = input.dtype,
                        .combiner = combiner,
                        .window = window,
                        .input = call.access(input, input.strides),
                        .input_spatial = Shape(input.shape.begin() + 2, input.shape.end())};
  op.is_cached = input.id == KernelCall::kHandedOn;
  if (primitive.op() == Op::Convolution) add_filters(context, primitive, call, op);
  return generate_window(call.fusion(), op, context.target);
}

GeneratedKernel generate_transformed(const Lowering& context, const Primitive& convolution,
                                     const WinogradTile& tile, KernelCall& call) {
  const View pixels = window_input(context, convolution);
  const bool integers = is_integer(pixels.dtype);
  const View input = in_words(context, convolution.operands[0], pixels, 1,
                              bit_width(pixels.dtype) == 8 ? DType::I16 : convolution.type.dtype);
  WinogradConvolution op = {.dtype = convolution.type.dtype,
                            .operand = pixels.dtype,
                            .tile = tile,
                            .window = std::get<Convolution>(convolution.operation).window,
                            .input = call.access(input, input.strides),
                            .input_spatial = Shape(input.shape.begin() + 2, input.shape.end())};
  const View& filters = context.storage.view(convolution.operands[1]);
  op.channels = filters.shape[1].constant() / (integers ? 2 : 1);
  const Tiling tiling = choose_winograd_tiling(call.fusion(), op, context.target);
  WinogradFilters layout = {integers ? DType::I16 : DType::F32, tile, tiling.width(),
                            filters.offset.constant()};
  for (size_t axis = 0; axis < filters.shape.size(); ++axis)
    layout.axes.push_back({filters.shape[axis].constant(), filters.strides[axis].constant()});
  op.filters = call.access(packed(context.plan, filters, layout), Shape(input.shape.size())).buffer;
  op.plain_filters_offset = layout.plain_filters_offset();
  op.channel_weights_offset = layout.channel_weights_offset();
  return generate_winograd(call.fusion(), op, tiling);
}

}  // namespace

// The matrix tile would leave lanes idle on such groups, or pay for each tap after few channels.
bool has_narrow_groups(const Graph& graph, const Primitive& primitive, const Target& target) {
  const int64_t groups = std::get<Convolution>(primitive.operation).groups;
  const Type& filters = graph.at(primitive.operands[1]).type;
  if (groups == 1 || filters.shape.size() == 2 || !filters.shape[0].is_constant() ||
      !filters.shape[1].is_constant())
    return false;
  const int64_t members = filters.shape[1].constant();
  const int64_t outputs = filters.shape[0].constant() / groups;
  const int64_t widest = std::max<int64_t>(target.vector_bytes / sizeof(float), kNarrowGroup);
  const bool suits_members = members == 1 || (members == outputs && filters.dtype == DType::F32);
  return suits_members && outputs <= widest && std::has_single_bit(static_cast<uint64_t>(outputs));
}

bool wants_nhwc(const Graph& graph, const Primitive& user) {
  if (user.op() != Op::Convolution && user.op() != Op::WindowReduce) return false;
  if (is_integer_window(graph, user)) return true;
  const Dim channels = graph.at(user.operands[0]).type.shape[1];
  const auto* convolution = std::get_if<Convolution>(&user.operation);
  const auto is_vast = [](int64_t step) { return step > kLongestPaddedStep; };
  return channels.range().max >= kFewestNhwcChannels ||
         (convolution != nullptr && (std::ranges::any_of(convolution->window.strides, is_vast) ||
                                     std::ranges::any_of(convolution->window.dilations, is_vast)));
}

View window_input(const Lowering& context, const Primitive& primitive) {
  View input = context.storage.in_memory(primitive.operands[0]);
  if (input.strides[1] == 1 || !wants_nhwc(context.graph, primitive)) return input;
  return context.storage.in_order(primitive.operands[0], opt::nhwc(input.shape.size()));
}

GeneratedKernel generate_anchor(const Lowering& context, ValueId id, KernelCall& call) {
  const Primitive& anchor = context.graph.at(id);
  if (const auto choice = context.winograd.find(id);
      choice != context.winograd.end() && can_pack(context.storage.view(anchor.operands[1]), 0))
    return generate_transformed(context, anchor, choice->second, call);
  if (const auto* pool = std::get_if<WindowReduce>(&anchor.operation))
    return generate_sliding(context, anchor, pool->window, pool->combiner, call);
  const auto* convolution = std::get_if<Convolution>(&anchor.operation);
  if (convolution == nullptr) return generate_matmul(context, anchor, call);
  if (is_integer_window(context.graph, anchor))
    return generate_integer_groups(context, anchor, call);
  ONNXC_CHECK(anchor.operands.size() == 2);  // The others pad with zeros.
  return has_narrow_groups(context.graph, anchor, context.target)
             ? generate_sliding(context, anchor, convolution->window, Combiner::Add, call)
             : generate_convolution(context, anchor, call);
}

}  // namespace onnxc::codegen::cpu
