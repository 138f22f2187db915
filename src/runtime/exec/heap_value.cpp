#include "runtime/exec/heap_value.h"

namespace onnxc::runtime {
namespace {

bool is_misaligned(const RuntimeValue& value) {
  return value.is_tensor() && !value.tensor().is_aligned() && !value.tensor().is_on_device();
}

}  // namespace

void HeapValue::keep(RuntimeValue value) {
  if (is_misaligned(value)) value = value.tensor().aligned();
  auto source = std::make_shared<const RuntimeValue>(std::move(value));
  describe(*source);
  if (is_tensor()) form_.allocated_bytes = source->tensor().byte_size();
  owner_ = std::move(source);
}

void HeapValue::borrow(const RuntimeValue& value) {
  if (is_misaligned(value)) {
    keep(value);
  } else {
    describe(value);
    owner_.reset();
  }
}

void HeapValue::describe(const RuntimeValue& source) {
  if (!source.is_tensor()) {
    form_ = {.is = Form::Is::Container, .source = &source};
    return;
  }
  const Tensor& tensor = source.tensor();
  extents_ = tensor.extents();
  form_ = {Form::Is::Tensor, tensor.dtype(), tensor.device(),
           tensor.size(),    tensor.bytes(), &source};
}

void HeapValue::reshape(std::span<const plan::ExpressionId> shape, const ExpressionValues& values) {
  ONNXC_CHECK(is_tensor());
  extents_.resize(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) extents_[axis] = values[shape[axis]];
  ONNXC_CHECK(element_count(extents_) == form_.size);
}

RuntimeValue HeapValue::value() const {
  ONNXC_CHECK(!is_empty());
  if (!is_tensor()) return *form_.source;
  if (form_.source != nullptr) return form_.source->tensor().reshaped(extents_);
  return Tensor::on_device(form_.dtype, extents_, form_.data, owner_, form_.device);
}

}  // namespace onnxc::runtime
