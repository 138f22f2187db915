#include "codegen/lower/weights.h"

#include <algorithm>
#include <numeric>

#include "base/support/checked.h"
#include "ir/evaluator/evaluate.h"

namespace onnxc::codegen {
namespace {

// How many steps of depth in a row share their scale and zero point; 0 if the matrix cuts such
// runs.
int64_t shared_run(const Graph& graph, const Primitive& dequantize, const QuantisedMatrix& matrix) {
  const Extents extents = dequantize.type.extents();
  const int64_t last_column = (matrix.columns - 1) * matrix.column_stride;
  int64_t stride = 1;
  for (size_t axis = extents.size(); axis-- > 0; stride *= extents[axis]) {
    if (stride != matrix.depth_stride || extents[axis] == 1) continue;
    const auto varies = [&](int i) {
      return graph.at(dequantize.operands[i]).type.shape[axis] != 1;
    };
    const bool columns_keep_out = (last_column >= 0 && last_column < stride) ||
                                  matrix.column_stride % (stride * extents[axis]) == 0;
    return !varies(1) && !varies(2) && columns_keep_out ? extents[axis] : 0;
  }
  return 0;
}

}  // namespace

bool can_pack(const opt::View& view, int first_axis) {
  for (int axis = 0; axis < std::ssize(view.shape); ++axis) {
    const bool repeats = axis < first_axis && view.strides[axis] == 0;
    if (!view.strides[axis].is_constant() || (!repeats && !view.shape[axis].is_constant()))
      return false;
  }
  return view.source == opt::View::Source::Constant && view.offset.is_constant();
}

bool repeats_much(const opt::View& view, int first_axis) {
  constexpr int64_t kMaxRepeats = 4096;
  int64_t repeats = 1;
  for (int axis = first_axis; axis < std::ssize(view.shape); ++axis)
    if (view.strides[axis] == 0)
      repeats = saturating_multiply(repeats, view.shape[axis].constant());
  return repeats > kMaxRepeats;
}

bool is_widened(const Graph& graph, ValueId id) {
  const Primitive& cast = graph.at(id);
  if (cast.op() != Op::Cast) return false;
  const DType stored = graph.at(cast.operands[0]).type.dtype;
  if (cast.type.dtype == DType::I16) return stored == DType::I8;
  return cast.type.dtype == DType::F32 && (stored == DType::F16 || stored == DType::BF16);
}

// The passes leave a Dequantize only if it scales integers of up to 8 bits.
std::optional<QuantisedMatrix> as_quantised_matrix(const Graph& graph, const opt::View& weights) {
  const Primitive& dequantize = graph.at(weights.id);
  const size_t depth = weights.shape.size() - 2;
  const bool is_one_matrix = std::all_of(weights.strides.begin(), weights.strides.end() - 2,
                                         [](Dim stride) { return stride == 0; });
  if (dequantize.op() != Op::Dequantize || !is_one_matrix || weights.offset != 0)
    return std::nullopt;
  const Type& values = graph.at(dequantize.operands[0]).type;
  QuantisedMatrix matrix = {.bits = bit_width(values.dtype),
                            .depth = weights.shape[depth].constant(),
                            .depth_stride = weights.strides[depth].constant(),
                            .columns = weights.shape.back().constant(),
                            .column_stride = weights.strides.back().constant()};
  const int64_t run = shared_run(graph, dequantize, matrix);
  matrix.group = std::gcd(run, matrix.depth);
  if (run == 0 || values.shape != dequantize.type.shape || matrix.group * matrix.bits % 32 != 0)
    return std::nullopt;
  if (const ValueId zero_point = dequantize.operands[1];
      product(graph.at(zero_point).type.shape) == 1)
    matrix.shared_zero_point =
        static_cast<float>(evaluate_constant(graph, zero_point).to_floats()[0] +
                           static_cast<double>(sign_offset(values.dtype)));
  return matrix;
}

QuantisedElements quantised_elements(const Graph& graph, ValueId dequantize) {
  const auto operand = [&](int i) {
    return evaluate_constant(graph, graph.at(dequantize).operands[i]);
  };
  return {operand(0), operand(1), operand(2)};
}

}  // namespace onnxc::codegen
