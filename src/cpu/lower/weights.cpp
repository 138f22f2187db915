#include "cpu/lower/weights.h"

#include <algorithm>
#include <utility>

#include "base/support/checked.h"
#include "ir/evaluator/evaluate.h"
#include "runtime/format/kernel_abi.h"

namespace onnxc::cpu {
namespace {

void copy_bytes(const Tensor& tensor, std::span<std::byte> to) {
  std::copy_n(tensor.bytes(), tensor.byte_size(), to.data());
}

}  // namespace

int64_t Weights::add(const Tensor& tensor) {
  return append(tensor.byte_size(), [tensor](std::span<std::byte> to) { copy_bytes(tensor, to); });
}

int64_t Weights::add(ValueId constant) {
  const Type& type = graph_->at(constant).type;
  return find_or_append(constant, {}, byte_size(type.dtype, element_count(type.extents())),
                        [graph = graph_, constant](std::span<std::byte> to) {
                          for_each_constant_part(*graph, constant,
                                                 [to](int64_t at, const Tensor& part) {
                                                   copy_bytes(part, to.subspan(at));
                                                 });
                        });
}

int64_t Weights::add_packed(ValueId constant, int64_t first_element, const PanelLayout& layout) {
  std::vector<int64_t> form = layout.key();
  form.push_back(first_element);
  return find_or_append(
      constant, std::move(form), layout.bytes(),
      [graph = graph_, constant, first_element, layout](std::span<std::byte> to) {
        for_each_constant_part(*graph, constant, [&](int64_t at, const Tensor& part) {
          pack_panels(layout,
                      {part.bytes(), (at / layout.element_bytes) - first_element, part.size()}, to);
        });
      });
}

int64_t Weights::add_transformed(ValueId constant, const WinogradFilters& layout) {
  return find_or_append(constant, layout.key(), layout.bytes(),
                        [graph = graph_, constant, layout](std::span<std::byte> to) {
                          transform_filters(layout, evaluate_constant(*graph, constant), to);
                        });
}

int64_t Weights::add_coded(const CodedMatrix& matrix, int64_t width) {
  const View& view = matrix.view;
  std::vector<int64_t> form = {-width};  // No PanelLayout's key begins so.
  for (size_t axis = view.shape.size() - 2; axis < view.shape.size(); ++axis)
    form.insert(form.end(), {view.shape[axis].constant(), view.strides[axis].constant()});
  return find_or_append(view.id, std::move(form), matrix.bytes(width),
                        [graph = graph_, matrix, width](std::span<std::byte> to) {
                          matrix.encode(*graph, width, to);
                        });
}

int64_t Weights::append(int64_t bytes, Fill fill) {
  const int64_t end =
      recipes_.empty() ? 0 : checked_add(recipes_.back().offset, recipes_.back().bytes);
  recipes_.push_back({round_up(end, runtime::kBufferAlignment), bytes, std::move(fill)});
  return recipes_.back().offset;
}

int64_t Weights::find_or_append(ValueId constant, std::vector<int64_t> form, int64_t bytes,
                                Fill fill) {
  const auto* stored = std::get_if<Constant>(&graph_->at(constant).operation);
  const std::byte* elements = stored != nullptr ? stored->tensor.bytes() : nullptr;
  const auto [entry, is_new] =
      offsets_.try_emplace({elements, elements != nullptr ? bytes : constant, std::move(form)});
  if (is_new) entry->second = append(bytes, std::move(fill));
  return entry->second;
}

}  // namespace onnxc::cpu
