#include "base/tensor/tensor.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "base/support/checked.h"
#include "base/support/limits.h"
#include "base/support/memory.h"
#include "base/tensor/bits.h"
#include "base/tensor/rows.h"

namespace onnxc::inline base {
namespace {

constexpr size_t kAlignment = 64;

[[noreturn]] void fail_allocation(DType dtype, const Extents& extents) {
  throw Error(Kind::OutOfMemory,
              fmt::format("cannot allocate {} bytes for {}",
                          byte_size(dtype, element_count(extents)), describe(dtype, extents)));
}

MemoryClaim claim_for(DType dtype, const Extents& extents) try {
  const int64_t elements = element_count(extents);
  return MemoryClaim(dtype == DType::String ? saturating_multiply(elements, sizeof(std::string))
                                            : byte_size(dtype, elements));
} catch (const Error& error) {
  Diagnostic diagnostic = error.diagnostics().front();
  if (diagnostic.kind == Kind::BadArgument) throw;
  diagnostic.message += " for " + describe(dtype, extents);
  throw Error(std::move(diagnostic));
}

Tensor allocate_strings(Extents extents) {
  const MemoryClaim claim = claim_for(DType::String, extents);
  std::vector<std::string> strings;
  try {
    strings.resize(element_count(extents));
  } catch (const std::bad_alloc&) {
    fail_allocation(DType::String, extents);
  }
  return Tensor::of_strings(std::move(extents), std::move(strings));
}

Tensor allocate(DType dtype, Extents extents, bool zeroed) {
  const auto bytes = static_cast<size_t>(byte_size(dtype, element_count(extents)));
  if (dtype == DType::String) return allocate_strings(std::move(extents));
  // calloc takes large blocks from the system without touching them; aligned_alloc has no such
  // twin.
  size_t space = bytes + kAlignment;
  MemoryClaim claim = claim_for(dtype, extents);
  void* data = zeroed ? std::calloc(space, 1) : std::malloc(space);
  if (data == nullptr) fail_allocation(dtype, extents);
  std::shared_ptr<void> owner(data, [claim = std::move(claim)](void* block) { std::free(block); });
  std::align(kAlignment, bytes, data, space);
  return Tensor::borrow(dtype, std::move(extents), data, std::move(owner));
}

template <class Wide>
Tensor from_values(DType dtype, Extents extents, const std::vector<Wide>& values) {
  Tensor tensor = Tensor::uninitialized(dtype, std::move(extents));
  ONNXC_CHECK(tensor.size() == std::ssize(values));
  write_row(tensor, 0, values);
  return tensor;
}

template <class Wide>
std::vector<Wide> to_values(const Tensor& tensor) {
  std::vector<Wide> values(tensor.size());
  read_row(tensor, 0, values);
  return values;
}

}  // namespace

int64_t element_count(std::span<const int64_t> extents) {
  // Zeros are left out of the product, so that no stride of an empty tensor overflows either.
  int64_t product = 1;
  bool empty = false;
  for (const int64_t extent : extents) {
    if (extent < 0)
      throw Error(Kind::InvalidValue, fmt::format("a tensor cannot have the size {}", extent));
    empty = empty || extent == 0;
    product = checked_multiply(product, std::max<int64_t>(extent, 1));
  }
  return empty ? 0 : product;
}

Tensor Tensor::uninitialized(DType dtype, Extents extents) {
  // No row ever writes the padding after the last packed element, and files want it zero.
  return allocate(dtype, std::move(extents), bit_width(dtype) < 8);
}

Tensor Tensor::zeros(DType dtype, Extents extents) {
  return allocate(dtype, std::move(extents), true);
}

Tensor Tensor::borrow(DType dtype, Extents extents, const void* data,
                      std::shared_ptr<const void> owner) {
  return {dtype, std::move(extents), data, std::move(owner)};
}

Tensor Tensor::on_device(DType dtype, Extents extents, const void* address,
                         std::shared_ptr<const void> owner, int device) {
  Tensor tensor = borrow(dtype, std::move(extents), address, std::move(owner));
  tensor.device_ = device;
  return tensor;
}

Tensor::Tensor(DType dtype, Extents extents, const void* data, std::shared_ptr<const void> owner)
    : dtype_(dtype),
      extents_(std::move(extents)),
      size_(element_count(extents_)),
      data_(static_cast<const std::byte*>(data)),
      owner_(std::move(owner)) {
  if (extents_.size() > kMaxRank) {
    throw Error(Kind::LimitExceeded, fmt::format("a tensor has rank {}, and the limit is {}",
                                                 extents_.size(), kMaxRank));
  }
}

Tensor Tensor::of_floats(DType dtype, Extents extents, const std::vector<double>& values) {
  return from_values(dtype, std::move(extents), values);
}

Tensor Tensor::of_integers(DType dtype, Extents extents, const std::vector<int64_t>& values) {
  return from_values(dtype, std::move(extents), values);
}

Tensor Tensor::of_strings(Extents extents, std::vector<std::string> values) {
  ONNXC_CHECK(element_count(extents) == std::ssize(values));
  const auto owner = std::make_shared<std::vector<std::string>>(std::move(values));
  return borrow(DType::String, std::move(extents), owner->data(), owner);
}

std::vector<double> Tensor::to_floats() const { return to_values<double>(*this); }

std::vector<int64_t> Tensor::to_integers() const { return to_values<int64_t>(*this); }

Tensor Tensor::reshaped(Extents extents) const {
  ONNXC_CHECK(element_count(extents) == size_);
  return on_device(dtype_, std::move(extents), data_, owner_, device_);
}

bool Tensor::is_aligned() const {
  const auto alignment = static_cast<uintptr_t>(std::clamp(bit_width(dtype_) / 8, 1, 8));
  return reinterpret_cast<uintptr_t>(data_) % alignment == 0;
}

Tensor Tensor::aligned() const { return is_aligned() ? *this : copy(); }

Tensor Tensor::copy() const {
  Tensor result = uninitialized(dtype_, extents_);
  copy_elements(result, 0, *this, 0, size_);
  return result;
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.dtype_ != b.dtype_ || a.extents_ != b.extents_) return false;
  if (a.size_ == 0 || a.data_ == b.data_) return true;
  if (a.dtype_ == DType::String) {
    const auto strings = a.elements<std::string>();
    return std::equal(strings.begin(), strings.end(), b.elements<std::string>().begin());
  }
  // The last packed elements are compared singly: the padding beside them may hold anything.
  const int bits = bit_width(a.dtype_);
  const int64_t whole = bits < 8 ? a.size_ - (a.size_ % 4) : a.size_;
  for (int64_t i = whole; i < a.size_; ++i)
    if (load_code(a.data_, bits, i) != load_code(b.data_, bits, i)) return false;
  return std::memcmp(a.data_, b.data_, byte_size(a.dtype_, whole)) == 0;
}

std::string describe(DType dtype, std::span<const int64_t> extents) {
  std::string sizes;
  for (const int64_t extent : extents) sizes += (sizes.empty() ? "" : ",") + std::to_string(extent);
  return fmt::format("{}[{}]", name_of(dtype), sizes);
}

std::string describe(const Tensor& tensor) { return describe(tensor.dtype(), tensor.extents()); }

}  // namespace onnxc::inline base
