#include "runtime/exec/stacker.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "base/support/checked.h"
#include "base/support/memory.h"
#include "base/tensor/stack.h"
#include "runtime/exec/gpu_caller.h"

namespace onnxc::runtime {
namespace {

// A loop may stop long before its limit, so room is made as it goes.
constexpr int64_t kFirstBlockBytes = int64_t{256} << 10;

}  // namespace

void Stacker::append(const HeapValue& item) {
  ONNXC_CHECK(item.is_tensor());
  if (empty()) {
    dtype_ = item.dtype();
    extents_ = item.extents();
    if (dtype_ != DType::String && bit_width(dtype_) >= 8)
      item_bytes_ = byte_size(dtype_, item.size());
  }
  check_fit(item);
  if (item.is_on_device() || block_.is_on_device()) {
    append_on_device(item.value().tensor());
  } else if (item_bytes_ == 0) {
    append_checked(others_, item.value().tensor());
  } else {
    if (count_ == capacity_) grow();
    std::memcpy(block_.mutable_bytes() + (count_ * item_bytes_), item.data(), item_bytes_);
  }
  ++count_;
}

void Stacker::check_fit(const HeapValue& item) const {
  if (item.dtype() == dtype_ && item.extents() == extents_) return;
  const std::string first = describe(dtype_, extents_);
  const std::string odd = describe(item.dtype(), item.extents());
  throw Error({.kind = Kind::ShapeMismatch,
               .message = fmt::format(
                   "cannot stack tensors that differ: number 0 is {}, and number {} is {}", first,
                   count_, odd),
               .found = odd,
               .expected = first});
}

void Stacker::append_on_device(const Tensor& item) {
  if (item_bytes_ == 0) return append_checked(others_, gpu_->copy_to_host(item, recycler_));
  if (count_ == capacity_ || !block_.is_on_device()) {
    capacity_ = next_capacity();
    Tensor larger = gpu_->allocate(DType::U8, {checked_multiply(capacity_, item_bytes_)});
    gpu_->write(larger.mutable_bytes(),
                Tensor::on_device(DType::U8, {count_ * item_bytes_}, block_.bytes(), nullptr,
                                  block_.device()));
    block_ = std::move(larger);
  }
  gpu_->write(block_.mutable_bytes() + (count_ * item_bytes_), item);
}

int64_t Stacker::next_capacity() const {
  return std::min(max_iterations_, std::max(2 * count_, 1 + (kFirstBlockBytes / item_bytes_)));
}

void Stacker::grow() {
  capacity_ = next_capacity();
  Tensor larger = recycler_.allocate(DType::U8, checked_multiply(capacity_, item_bytes_));
  std::copy_n(block_.bytes(), count_ * item_bytes_, larger.mutable_bytes());
  block_ = std::move(larger);
}

Tensor Stacker::finish() const {
  if (item_bytes_ == 0) return stack(others_);
  Extents extents = extents_;
  extents.insert(extents.begin(), count_);
  Tensor stacked = Tensor::on_device(dtype_, std::move(extents), block_.bytes(),
                                     std::make_shared<Tensor>(block_), block_.device());
  if (2 * count_ >= capacity_) return stacked;
  return stacked.is_on_device() ? gpu_->copy_on_device(stacked) : stacked.copy();
}

}  // namespace onnxc::runtime
