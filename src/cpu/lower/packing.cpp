#include "cpu/lower/packing.h"

#include <utility>

#include "ir/evaluator/evaluate.h"

namespace onnxc::cpu {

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

opt::View packed(opt::PlanBuilder& plan, const CodedMatrix& matrix, int64_t width) {
  const opt::View& view = matrix.view;
  std::vector<int64_t> form = {-width};  // No PanelLayout's key begins so.
  for (size_t axis = view.shape.size() - 2; axis < view.shape.size(); ++axis)
    form.insert(form.end(), {view.shape[axis].constant(), view.strides[axis].constant()});
  return plan.transformed(view.id, std::move(form), DType::U8, matrix.bytes(width),
                          [matrix, width](const Graph& graph, std::span<std::byte> to) {
                            matrix.encode(graph, width, to);
                          });
}

}  // namespace onnxc::cpu
