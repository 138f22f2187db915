#include "codegen/cpu/lower/packing.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/support/checked.h"
#include "ir/evaluator/evaluate.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr int64_t kLongestGroup = 32;

DType unsigned_type(int bits) {
  if (bits == 8) return DType::U8;
  return bits == 4 ? DType::U4 : DType::U2;
}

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

opt::View packed(opt::PlanBuilder& plan, const opt::View& constant, const PanelLayout& layout) {
  const int64_t first = constant.offset.constant();
  std::vector<int64_t> form = layout.key();
  form.push_back(first);
  return plan.transformed(
      constant.id, std::move(form), constant.dtype, layout.bytes() / layout.element_bytes,
      [id = constant.id, first, layout](const Graph& graph, std::span<std::byte> to) {
        for_each_constant_part(graph, id, [&](int64_t at, const Tensor& part) {
          pack_panels(layout, {part.bytes(), (at / layout.element_bytes) - first, part.size()}, to);
        });
      });
}

opt::View packed(opt::PlanBuilder& plan, const opt::View& filters, const WinogradFilters& layout) {
  return plan.transformed(filters.id, layout.key(), DType::U8, layout.bytes(),
                          [id = filters.id, layout](const Graph& graph, std::span<std::byte> to) {
                            transform_filters(layout, evaluate_constant(graph, id), to);
                          });
}

opt::View packed(opt::PlanBuilder& plan, ValueId dequantize, const QuantisedMatrix& matrix,
                 int64_t width) {
  const auto& [encoding, depth, depth_stride, columns, column_stride] = matrix;
  const int64_t bytes =
      checked_multiply(round_up(columns, width), depth / encoding.group * encoding.group_bytes());
  // No PanelLayout's key begins with a negative number.
  return plan.transformed(dequantize, {-width, depth, depth_stride, columns, column_stride},
                          DType::U8, bytes, [=](const Graph& graph, std::span<std::byte> to) {
                            const auto operand = [&](int i) {
                              return evaluate_constant(graph, graph.at(dequantize).operands[i]);
                            };
                            encode_panels(matrix, operand(0), operand(1), operand(2), width, to);
                          });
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
  QuantisedMatrix matrix = {{unsigned_type(bit_width(values.dtype))},
                            weights.shape[depth].constant(),
                            weights.strides[depth].constant(),
                            weights.shape.back().constant(),
                            weights.strides.back().constant()};
  WeightEncoding& encoding = matrix.encoding;
  const int64_t run = shared_run(graph, dequantize, matrix);
  encoding.group = std::gcd(std::gcd(run, matrix.depth), kLongestGroup);
  if (run == 0 || values.shape != dequantize.type.shape ||
      encoding.group % encoding.values_per_word() != 0)
    return std::nullopt;
  if (const ValueId zero_point = dequantize.operands[1];
      product(graph.at(zero_point).type.shape) == 1)
    encoding.shared_zero_point =
        static_cast<float>(evaluate_constant(graph, zero_point).to_floats()[0] +
                           static_cast<double>(sign_offset(values.dtype)));
  return matrix;
}

}  // namespace onnxc::codegen::cpu
