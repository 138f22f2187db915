#include "codegen/cpu/lower/packing.h"

#include <utility>

#include "base/support/checked.h"
#include "ir/evaluator/evaluate.h"

namespace onnxc::codegen::cpu {

void fill_panels(const Graph& graph, const opt::View& constant, const PanelLayout& layout,
                 std::span<std::byte> to) {
  const int64_t first = constant.offset.constant();
  for_each_constant_part(graph, constant.id, [&](int64_t at, const Tensor& part) {
    pack_panels(layout, {part.bytes(), (at / layout.element_bytes) - first, part.size()}, to);
  });
}

opt::View packed(opt::PlanBuilder& plan, const opt::View& constant, const PanelLayout& layout) {
  std::vector<int64_t> form = layout.key();
  form.push_back(constant.offset.constant());
  return plan.transformed(constant.id, std::move(form), constant.dtype,
                          layout.bytes() / layout.element_bytes,
                          [=](const Graph& graph, std::span<std::byte> to) {
                            fill_panels(graph, constant, layout, to);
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
  const WeightEncoding encoding = encoding_of(matrix);
  const int64_t bytes = checked_multiply(round_up(matrix.columns, width),
                                         matrix.depth / encoding.group * encoding.group_bytes());
  // No PanelLayout's key begins with a negative number.
  return plan.transformed(
      dequantize, {-width, matrix.depth, matrix.depth_stride, matrix.columns, matrix.column_stride},
      DType::U8, bytes, [=](const Graph& graph, std::span<std::byte> to) {
        encode_panels(matrix, quantised_elements(graph, dequantize), width, to);
      });
}

}  // namespace onnxc::codegen::cpu
