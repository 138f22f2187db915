#include "codegen/cpu/lower/short_sums.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "codegen/cpu/generators/map.h"
#include "codegen/cpu/generators/short_sum_weights.h"
#include "codegen/cpu/lower/packing.h"
#include "ir/evaluator/evaluate.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr int64_t kWordBytes = 4;
constexpr int64_t kSampledVectors = 4;
// In instructions for each row of a tile. Both have work that few columns share.
constexpr double kWidenedStep = 4.2;
constexpr double kExtraStep = 4.5;

// Vectors of columns, evenly spread over the first matrix.
PanelLayout sample_layout(const Primitive& contraction, const View& weights, int lanes) {
  const auto axis = [&](size_t i) {
    return PanelLayout::Axis{weights.shape[i].constant(), weights.strides[i].constant()};
  };
  const size_t rank = weights.shape.size();
  const bool is_matmul = contraction.op() == Op::MatMul;
  const PanelLayout::Axis columns = axis(is_matmul ? rank - 1 : 0);
  const PanelLayout::Axis depth = axis(is_matmul ? rank - 2 : 1);
  const int64_t vectors = std::clamp<int64_t>(columns.extent / lanes, 1, kSampledVectors);
  PanelLayout layout = {.element_bytes = 1,
                        .outer = {{vectors, columns.extent / vectors * columns.stride}},
                        .columns = {std::min<int64_t>(columns.extent, lanes), columns.stride},
                        .depth = {depth.extent / kWordBytes, depth.stride * kWordBytes},
                        .parts = {kWordBytes, depth.stride},
                        .width = lanes,
                        .block_depth = depth.extent / kWordBytes};
  for (size_t i = 2; !is_matmul && i < rank; ++i) layout.taps.push_back(axis(i));
  // With one word of channels, the kernel's steps are the last taps.
  if (!layout.taps.empty() && layout.depth.extent == 1) {
    std::swap(layout.depth, layout.taps.back());
    layout.block_depth = layout.depth.extent;
  }
  return layout;
}

std::vector<std::byte> packed_now(const Graph& graph, const View& weights,
                                  const PanelLayout& layout) {
  std::vector<std::byte> panels(layout.bytes());
  fill_panels(graph, weights, layout, panels);
  return panels;
}

}  // namespace

bool lacks_byte_dot(const Graph& graph, const Primitive& contraction, const Target& target) {
  return target.integer_dot == IntegerDot::Pairs && contraction.type.dtype == DType::I32 &&
         graph.at(contraction.operands[0]).type.dtype == DType::U8;
}

BytePlan plan_bytes(const Graph& graph, const Primitive& contraction, const View& weights,
                    const Target& target) {
  BytePlan best;
  if (product(weights.shape) == 0) return best;
  const int lanes = target.vector_bytes / kWordBytes;
  const PanelLayout layout = sample_layout(contraction, weights, lanes);
  const std::vector<std::byte> sample = packed_now(graph, weights, layout);
  const double steps = static_cast<double>(sample.size()) / target.vector_bytes;
  for (int run = kLongestRun; run >= 1; run /= 2) {
    const double in_runs = 2 + (1.0 / run);
    if (kWidenedStep / in_runs <= best.speed) break;
    std::vector<std::byte> copy = sample;
    const auto extra = static_cast<double>(take_extra_steps(layout, lanes, run, copy).count());
    const double speed = kWidenedStep / (in_runs + (kExtraStep * extra / steps));
    if (speed > best.speed) best = {run, speed};
  }
  return best;
}

View packed_for_short_sums(const Lowering& context, const View& weights, const PanelLayout& layout,
                           int lanes, KernelCall& call, Contraction& op) {
  const int run = op.short_sums.value().run;
  opt::PlanBuilder& plan = context.plan;
  // Only the extra steps are kept until the program is written.
  std::vector<std::byte> panels = packed_now(context.graph, weights, layout);
  const auto extra = std::make_shared<ExtraSteps>(take_extra_steps(layout, lanes, run, panels));
  if (extra->count() == 0) return packed(plan, weights, layout);

  // No other form begins with 0.
  const auto form = [&](int64_t part) {
    std::vector<int64_t> key = layout.key();
    key.insert(key.begin(), {0, part, lanes, run, weights.offset.constant()});
    return key;
  };
  const View steps = plan.transformed(
      weights.id, form(0), DType::U8, extra->bytes(),
      [extra, lanes](const Graph&, std::span<std::byte> to) { extra->write(lanes, to); });
  op.short_sums->extra_steps = call.access(steps, Shape(call.fusion().extents.size())).buffer;
  return plan.transformed(weights.id, form(1), DType::I8, layout.bytes(),
                          [=](const Graph& source, std::span<std::byte> to) {
                            fill_panels(source, weights, layout, to);
                            take_extra_steps(layout, lanes, run, to);
                          });
}

View widen_bytes(const Lowering& context, const Primitive& contraction, int depth_axis) {
  const View& bytes = context.storage.view(contraction.operands[0]);
  Axes order = dominant_order(bytes, context.plan.hints());
  std::erase(order, depth_axis);
  order.push_back(depth_axis);
  View halves = context.plan.allocate(DType::I16, bytes.shape, order);
  KernelCall call(context, bytes.shape, order);
  call.write(halves, call.add({.kind = Term::Kind::Compute,
                               .dtype = DType::I16,
                               .operation = Cast{},
                               .operands = {call.read(bytes)}}));
  call.add_step(generate_map(call.fusion(), context.target), contraction.origins);
  return halves;
}

}  // namespace onnxc::codegen::cpu
