// Describes matmuls and dense convolutions to the contraction generator, in strides.
#include <algorithm>
#include <utility>

#include "codegen/gpu/generators/contraction_tiling.h"
#include "codegen/gpu/lower/lowering.h"
#include "codegen/gpu/lower/matrix_vector.h"
#include "codegen/gpu/lower/packing.h"
#include "codegen/lower/weights.h"

namespace onnxc::codegen::gpu {
namespace {

// A dense convolution of fewer channels reads its words where they lie.
constexpr int64_t kFewestNhwcChannels = 8;

// Drops axes of size 1, and joins those that the strides walk as one. Axes with a bound stay, and
// `bounded` is changed to follow them.
OperandAxes merged(const OperandAxes& axes, const std::vector<int*>& bounded = {}) {
  OperandAxes result;
  bool may_join = false;
  for (int i = 0; i < std::ssize(axes); ++i) {
    const OperandAxis& axis = axes[i];
    const auto bound = std::ranges::find_if(bounded, [&](const int* at) { return *at == i; });
    if (bound != bounded.end()) {
      **bound = static_cast<int>(result.size());
      result.push_back(axis);
      may_join = false;
    } else if (axis.extent == 1) {
      continue;
    } else if (may_join && result.back().stride == axis.stride * axis.extent) {
      result.back() = {result.back().extent * axis.extent, axis.stride};
    } else {
      result.push_back(axis);
      may_join = true;
    }
  }
  return result.empty() ? OperandAxes{{1, 0}} : result;
}

void merge_axes(Operand& operand) {
  std::vector<int*> lines;
  std::vector<int*> depth;
  for (TapBound& bound : operand.bounds) {
    lines.push_back(&bound.line_axis);
    depth.push_back(&bound.depth_axis);
  }
  operand.matrices = merged(operand.matrices);
  operand.lines = merged(operand.lines, lines);
  operand.depth = merged(operand.depth, depth);
}

OperandAxes axes_of(const Shape& extents, const View& view, const Axes& axes) {
  OperandAxes result;
  for (const int axis : axes) result.push_back({extents[axis], view.strides[axis]});
  return result;
}

struct Weights {
  View view;
  bool is_packed = false;
};

class ContractionLowering {
 public:
  ContractionLowering(const Lowering& context, const Primitive& anchor, KernelCall& call,
                      const Nodes& nodes)
      : context_(context), anchor_(anchor), call_(call), nodes_(nodes) {
    op_.dtype = anchor.type.dtype;
    op_.is_tf32 = compute_type(anchor.operation) == ComputeType::Tf32;
  }

  void lower_matmul() {
    const Shape& shape = anchor_.type.shape;
    const int row_axis = static_cast<int>(shape.size()) - 2;
    const int column_axis = row_axis + 1;
    const View left = matmul_operand(0, column_axis);
    Weights right = {context_.storage.in_memory(anchor_.operands[1])};
    const std::optional<QuantisedWeights> quantised = pack_quantised(context_, right.view, call_);
    if (!quantised) {
      if (right.view.source != View::Source::Constant) right.view = matmul_operand(1, row_axis);
      right = weights_for(right.view, row_axis, {row_axis});
    }
    const Condition is_needed =
        lower_few_rows(context_, anchor_, left, {right.view, quantised}, call_, nodes_);
    if (is_needed.disproved()) return;

    // Batch axes along which the right operand stays the same are only more rows.
    for (int axis = 0; axis <= row_axis; ++axis)
      (axis == row_axis || right.view.strides[axis] == 0 ? op_.rows : op_.batch).push_back(axis);
    std::erase_if(op_.rows, [&](int axis) { return shape[axis] == 1; });
    op_.depth = left.shape.back();
    op_.left = operand(0, left);
    op_.left.matrices = axes_of(shape, left, op_.batch);
    op_.left.lines = axes_of(shape, left, op_.rows);
    op_.left.depth = {{op_.depth, left.strides.back()}};
    op_.right = quantised ? Operand{.quantised = quantised} : operand(1, right.view);
    op_.right.matrices = axes_of(shape, right.view, op_.batch);
    op_.right.lines = axes_of(shape, right.view, {column_axis});
    op_.right.depth = {{op_.depth, right.view.strides[row_axis]}};
    add_kernels("matmul", right, is_needed);
  }

  void lower_convolution(const Convolution& convolution) {
    const Window& window = convolution.window;
    const Shape& shape = anchor_.type.shape;
    const ValueId id = anchor_.operands[0];
    View input = context_.storage.in_memory(id);
    if (input.strides[1] != 1 && input.shape[1] != 1 && wants_nhwc(context_.graph, anchor_))
      input = context_.storage.in_order(id, opt::nhwc(shape.size()));

    // The depth runs as the input lies: the channels come after the taps, or before them.
    const bool channels_are_last = input.strides[1] == 1;
    Axes depth = channels_are_last ? opt::nhwc(shape.size()) : opt::row_major(shape.size());
    depth.erase(depth.begin());
    View given = context_.storage.in_memory(anchor_.operands[1]);
    if (given.source != View::Source::Constant && channels_are_last && has_parts_of_words(given, 1))
      given = context_.storage.in_order(anchor_.operands[1], opt::nhwc(shape.size()));
    const Weights filters = weights_for(given, 0, depth);
    const Condition is_needed =
        lower_few_pixels(context_, anchor_, input, filters.view, call_, nodes_);
    if (is_needed.disproved()) return;
    const Shape& sizes = filters.view.shape;
    const Dim columns = shape[1] / convolution.groups;

    op_.rows = opt::row_major(shape.size() - 1);
    op_.groups = convolution.groups;
    op_.depth = product(std::span(sizes).subspan(1));
    Operand& left = op_.left = operand(0, input);
    left.matrices = {{op_.groups, sizes[1] * input.strides[1]}};
    left.lines = {{shape[0], input.strides[0]}};
    for (int axis = 0; axis < std::ssize(window.sizes); ++axis) {
      const Dim stride = input.strides[axis + 2];
      left.start = left.start - (window.before[axis] * stride);
      left.lines.push_back({shape[axis + 2], stride * window.strides[axis]});
      left.depth.push_back({window.sizes[axis], stride * window.dilations[axis]});
      if (!stays_inside(window, input.shape, shape, axis))
        left.bounds.push_back({axis + 1, channels_are_last ? axis : axis + 1, window.strides[axis],
                               window.dilations[axis], window.before[axis], input.shape[axis + 2]});
    }
    left.depth.insert(channels_are_last ? left.depth.end() : left.depth.begin(),
                      {sizes[1], input.strides[1]});
    op_.right = operand(1, filters.view);
    op_.right.matrices = {{op_.groups, columns * filters.view.strides[0]}};
    op_.right.lines = {{columns, filters.view.strides[0]}};
    op_.right.depth = axes_of(sizes, filters.view, depth);
    add_kernels("convolution", filters, is_needed);
  }

 private:
  static bool has_parts_of_words(const View& view, int depth_axis) {
    return bit_width(view.dtype) < 32 && view.strides[depth_axis] != 1 &&
           view.shape[depth_axis] != 1;
  }

  // Small integers are worth a copy that puts their depth in words.
  View matmul_operand(int number, int depth_axis) const {
    View view = context_.storage.in_memory(anchor_.operands[number]);
    if (is_float(view.dtype) || !has_parts_of_words(view, depth_axis)) return view;
    Axes order = opt::row_major(view.shape.size());
    std::swap(order[depth_axis], order.back());
    return context_.storage.in_order(anchor_.operands[number], order);
  }

  // A matrix that lies well already is not even rounded, since a gather may read it too.
  Weights weights_for(View view, int first_axis, const Axes& depth) const {
    if (view.source != View::Source::Constant) return {view};
    if (is_widened(context_.graph, view.id)) {
      view.id = context_.graph.at(view.id).operands[0];
      view.dtype = context_.graph.at(view.id).type.dtype;
    }
    if (!can_pack(view, first_axis) || repeats_much(view, first_axis)) return {view};
    const OperandAxes run = merged(axes_of(view.shape, view, depth));
    const Dim whole = packed_depth(1, view.dtype);
    bool lies_well = run.size() == 1 && run[0].stride == 1 && run[0].extent % whole == 0 &&
                     view.offset % whole == 0;
    for (int axis = 0; axis < std::ssize(view.shape); ++axis)
      lies_well &= std::ranges::count(depth, axis) != 0 || view.strides[axis] % whole == 0;
    if (lies_well && (anchor_.op() == Op::MatMul || !op_.is_tf32)) return {view};
    return {packed(context_.plan, view, depth, op_.is_tf32 && view.dtype == DType::F32), true};
  }

  Operand operand(int number, const View& view) const {
    return {.buffer = call_.access(view, Shape(anchor_.type.shape.size())).buffer,
            .stored = view.dtype,
            .offset = view.offset,
            .dtype = context_.graph.at(anchor_.operands[number]).type.dtype};
  }

  void add_kernels(std::string_view kind, const Weights& right, const Condition& is_needed) {
    const ComputeType compute = compute_type(anchor_.operation);
    for (Operand* operand : {&op_.left, &op_.right}) {
      merge_axes(*operand);
      if (compute == ComputeType::F16) operand->dtype = DType::F16;
      if (compute == ComputeType::Bf16) operand->dtype = DType::BF16;
      operand->rounds_to_tf32 = op_.is_tf32 && operand->stored == DType::F32;
    }
    if (right.is_packed) {
      op_.right.depth = {{packed_depth(op_.depth.constant(), right.view.dtype), 1}};
      op_.right.rounds_to_tf32 = false;
    }
    for (const TilingChoice& choice : choose_tilings(call_.fusion(), op_, context_.gpu)) {
      const Condition condition = is_needed && choice.condition;
      if (condition.disproved()) continue;
      const int partial_sums =
          choice.tiling.joins_parts
              ? call_.fill(context_.plan.allocate(op_.dtype, {choice.partial_sums}, {0}))
              : 0;
      GeneratedKernel kernel =
          generate_contraction(call_.fusion(), op_, choice.tiling, partial_sums, context_.gpu);
      kernel.name = std::string(kind) + " " + kernel.name;
      call_.add_alternative(std::move(kernel), condition, nodes_);
    }
  }

  const Lowering& context_;
  const Primitive& anchor_;
  KernelCall& call_;
  const Nodes& nodes_;
  Contraction op_;
};

}  // namespace

bool wants_nhwc(const Graph& graph, const Primitive& user) {
  const auto* convolution = std::get_if<Convolution>(&user.operation);
  if (convolution == nullptr) return user.op() == Op::WindowReduce;
  const Type& input = graph.at(user.operands[0]).type;
  return convolution->groups != 1 || input.shape[1].range().max >= kFewestNhwcChannels ||
         bit_width(input.dtype) < 32;
}

void lower_contraction(const Lowering& context, const Primitive& anchor, KernelCall& call,
                       const Nodes& nodes) {
  ContractionLowering lowering(context, anchor, call, nodes);
  if (const auto* convolution = std::get_if<Convolution>(&anchor.operation)) {
    lowering.lower_convolution(*convolution);
  } else {
    lowering.lower_matmul();
  }
}

}  // namespace onnxc::codegen::gpu
