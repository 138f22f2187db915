// Which depthwise blocks pay, and their stages.
#include "opt/fusion/depthwise_blocks.h"

#include <algorithm>

#include "base/support/checked.h"
#include "codegen/cpu/generators/depthwise_block.h"
#include "codegen/cpu/lower/anchors.h"
#include "codegen/fusion/elementwise.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr int64_t kFewestChannels = 8;
constexpr int64_t kNarrowestRow = 14;  // Pixels. Fewer would not pay for reading the weights.
constexpr int64_t kFewestRows = 14;    // Of results. Threads share them.
// Each thread expands the first rows of its share again, so the share must be much longer.
constexpr int64_t kRowsPerHalo = 12;
// Guesses at what only a run knows, for which shape hints are too small and too large. A block
// costs little where the batch turns out to be 1, as long as one image has enough rows.
constexpr double kSidePerHint = 3;
constexpr double kUnknownBatch = 16;
constexpr double kLastLevelCache = 16;  // In second-level caches, about.

int64_t span_of(const Graph& graph, const Primitive& depthwise) {
  const int64_t taps = graph.at(depthwise.operands[1]).type.shape[2].constant();
  return saturating_add(
      saturating_multiply(taps - 1, std::get<Convolution>(depthwise.operation).window.dilations[0]),
      1);
}

// Whether its kernel reads the operand where it lies, a row at a time, and gains from nothing else.
bool suits_rows(const Graph& graph, const opt::FusionGroup& group, const Target& target) {
  const Primitive& anchor = graph.at(*group.anchor);
  if (product(graph.at(anchor.operands[1]).type.shape) == 0) return false;
  if (opt::is_depthwise(graph, group))
    return is_integer_window(graph, anchor) || has_narrow_groups(graph, anchor, target);
  const DType operand = graph.at(anchor.operands[0]).type.dtype;
  if (operand == anchor.type.dtype) return true;
  return target.matrix_unit == MatrixUnit::None &&
         (bit_width(operand) > 8 || target.integer_dot != IntegerDot::Pairs);
}

// Places the group's result in scratch memory, where all images are one. Returns a row's bytes.
Dim hand_on(const Lowering& context, const opt::FusionGroup& group) {
  const Type& type = context.graph.at(group.root()).type;
  const int64_t size = element_bytes(type.dtype);
  const Dim pixel = type.shape[1] + context.storage.fused().layouts.at(group.root()).gap;
  const int64_t line = runtime::kBufferAlignment / size;
  const Dim row = ceil_divide(pixel * type.shape[3], Dim(line)) * line;
  const View rows = {.id = KernelCall::kHandedOn,
                     .dtype = type.dtype,
                     .shape = type.shape,
                     .strides = {0, 1, row, pixel}};
  context.storage.place(group.root(), part_of(rows, Shape(type.shape.size()), type.shape));
  return row * size;
}

}  // namespace

bool gains_from_block(const opt::FusedGraph& fused, const opt::FusionGroup& from,
                      const opt::FusionGroup& to, const Target& target) {
  const Graph& graph = *fused.graph;
  const Type& type = graph.at(from.root()).type;
  if (!suits_rows(graph, from, target) || !suits_rows(graph, to, target) ||
      type.shape[1].range().min < kFewestChannels)
    return false;
  const opt::ShapeHints hints(graph.dims());
  const auto side = [&](Dim dim) {
    return static_cast<double>(hints(dim)) * (dim.is_constant() ? 1 : kSidePerHint);
  };
  const auto bytes_of = [&](DType dtype, Dim elements) {
    return static_cast<double>(hints(elements)) * static_cast<double>(element_bytes(dtype));
  };
  const bool expands = opt::is_depthwise(graph, to);
  const Type& weights = graph.at(graph.at(*(expands ? from : to).anchor).operands[1]).type;
  const bool knows_batch = type.shape[0].is_constant();
  const double images = knows_batch ? side(type.shape[0]) : 1;
  const double rows = images * side(type.shape[2]);
  const double row_bytes = side(type.shape[3]) * bytes_of(type.dtype, type.shape[1]);
  const double bytes = rows * row_bytes * (knows_batch ? 1 : kUnknownBatch);
  const auto cache = static_cast<double>(target.l2_bytes);
  if (side(type.shape[3]) < kNarrowestRow || images * side(to.shape[2]) < kFewestRows ||
      bytes_of(weights.dtype, product(weights.shape)) > cache / 4)
    return false;
  if (!expands) {
    // A convolution with many results for each input hides its reads from the last-level cache.
    const bool narrows = weights.shape[0].constant() < weights.shape[1].constant();
    return (narrows ? bytes > cache : rows * row_bytes > kLastLevelCache * cache) &&
           row_bytes <= cache / 2;
  }

  const Primitive& depthwise = graph.at(*to.anchor);
  const auto span = static_cast<double>(span_of(graph, depthwise));
  const auto stride =
      static_cast<double>(std::get<Convolution>(depthwise.operation).window.strides[0]);
  // Threads that hand rows on through memory expand none twice, so this link must gain more.
  return bytes > 2 * cache && rows >= kRowsPerHalo * (span - stride) &&
         std::max(span, stride) * row_bytes <= cache;
}

void lower_block(const Lowering& context, const opt::DepthwiseBlock& block) {
  const Graph& graph = context.graph;
  const std::vector<opt::FusionGroup>& groups = context.storage.fused().groups;
  const opt::FusionGroup& last = groups[block.back()];
  KernelCall whole(context, last.shape, last.loops);
  opt::PlanBuilder::Nodes nodes;
  BlockStages stages = {.images = last.shape[0], .result_rows = last.shape[2]};
  std::string name;
  for (const int index : block) {
    const opt::FusionGroup& group = groups[index];
    const Primitive& anchor = graph.at(*group.anchor);
    const bool slides = opt::is_depthwise(graph, group);
    const Dim row_bytes = index == block.back() ? 0 : hand_on(context, group);
    KernelCall call = describe_group(context, group, nodes);
    if (!slides) call.take_rows(group.shape[3]);
    GeneratedKernel kernel = generate_anchor(context, *group.anchor, call);
    BlockStage stage = {std::move(kernel), whole.adopt_buffers(call),
                        call.fusion().stores.front().access.buffer, row_bytes};
    if (!slides) {
      (index == block.back() ? stages.project : stages.expand) = std::move(stage);
      continue;
    }
    const Window& window = std::get<Convolution>(anchor.operation).window;
    const bool of_bytes = is_integer_window(graph, anchor);
    name = of_bytes ? "int-depthwise-block" : "depthwise-block";
    stages.depthwise = std::move(stage);
    stages.input_rows = graph.at(anchor.operands[0]).type.shape[2];
    stages.rows_per_step = of_bytes ? integer_rows_per_task(context, anchor) : 1;
    stages.stride = window.strides[0];
    stages.span = span_of(graph, anchor);
    stages.before = window.before[0];
  }
  whole.add_step(generate_depthwise_block(name, stages, context.target), nodes);
}

}  // namespace onnxc::codegen::cpu
