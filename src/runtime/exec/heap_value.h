// The value of a heap buffer. Unlike a RuntimeValue, it is refilled and copied without allocating,
// which would be most of what an iteration of a small loop costs. Private to the runtime.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "base/tensor/runtime_value.h"
#include "runtime/exec/expressions.h"

namespace onnxc::runtime {

class HeapValue {
 public:
  // Both copy a tensor on the host that is not aligned to its element.
  void keep(RuntimeValue value);
  void borrow(const RuntimeValue& value);  // It must outlive this and all copies.

  // A tensor of rank 1, in memory that `owner` keeps alive.
  void refer(DType dtype, int64_t elements, const std::byte* data,
             std::shared_ptr<const void> owner, int64_t allocated_bytes, int device = kHostMemory) {
    form_ = {Form::Is::Tensor, dtype, device, elements, data, nullptr, allocated_bytes};
    extents_.resize(1);
    extents_[0] = elements;
    owner_ = std::move(owner);
  }

  void reshape(std::span<const plan::ExpressionId> shape, const ExpressionValues& values);
  void make_scalar() { extents_.clear(); }  // Of a tensor with one element.

  // Leaves `other` empty.
  void take(HeapValue& other) {
    form_ = std::exchange(other.form_, {});
    extents_.swap(other.extents_);
    owner_ = std::move(other.owner_);
  }
  void reset() {
    form_ = {};
    owner_.reset();
  }

  RuntimeValue value() const;

  bool is_empty() const { return form_.is == Form::Is::Nothing; }
  bool is_tensor() const { return form_.is == Form::Is::Tensor; }
  DType dtype() const { return form_.dtype; }
  int device() const { return form_.device; }
  bool is_on_device() const { return form_.device != kHostMemory; }
  const Extents& extents() const { return extents_; }
  int64_t size() const { return form_.size; }
  const std::byte* data() const { return form_.data; }
  int64_t allocated_bytes() const { return form_.allocated_bytes; }  // 0 for inputs and weights.

 private:
  struct Form {
    enum class Is : uint8_t { Nothing, Tensor, Container };
    Is is = Is::Nothing;
    DType dtype = DType::F32;
    int device = kHostMemory;
    int64_t size = 0;
    const std::byte* data = nullptr;
    const RuntimeValue* source =
        nullptr;  // If there is one, `owner_` keeps that alive instead of `data`.
    int64_t allocated_bytes = 0;
  };

  void describe(const RuntimeValue& source);

  Form form_;
  Extents extents_;
  std::shared_ptr<const void> owner_;
};

}  // namespace onnxc::runtime
