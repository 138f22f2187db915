#include "runtime/exec/holding.h"

namespace onnxc {
namespace {

bool is_misaligned(const Datum& datum) { return datum.is_tensor() && !datum.tensor().is_aligned(); }

}  // namespace

void Holding::keep(Datum datum) {
  if (is_misaligned(datum)) datum = datum.tensor().aligned();
  auto source = std::make_shared<const Datum>(std::move(datum));
  describe(*source);
  if (is_tensor()) form_.allocated_bytes = source->tensor().byte_size();
  owner_ = std::move(source);
}

void Holding::borrow(const Datum& datum) {
  if (is_misaligned(datum)) {
    keep(datum);
  } else {
    describe(datum);
    owner_.reset();
  }
}

void Holding::describe(const Datum& source) {
  if (!source.is_tensor()) {
    form_ = {.is = Form::Is::Container, .source = &source};
    return;
  }
  const Tensor& tensor = source.tensor();
  extents_ = tensor.extents();
  form_ = {Form::Is::Tensor, tensor.dtype(), tensor.size(), tensor.bytes(), &source};
}

void Holding::reshape(std::span<const plan::ExpressionId> shape, const ExpressionValues& values) {
  ONNXC_CHECK(is_tensor());
  extents_.resize(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) extents_[axis] = values[shape[axis]];
  ONNXC_CHECK(element_count(extents_) == form_.size);
}

Datum Holding::datum() const {
  ONNXC_CHECK(!is_empty());
  if (!is_tensor()) return *form_.source;
  if (form_.source != nullptr) return form_.source->tensor().reshaped(extents_);
  return Tensor::borrow(form_.dtype, extents_, form_.data, owner_);
}

}  // namespace onnxc
