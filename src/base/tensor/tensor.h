// A dense, row-major tensor. Copies share their elements.
//
// Elements may lie in a mapped model, at any address: read them through base/tensor/rows.h or
// memcpy, or call `aligned` first. Elements under 8 bits are packed as in ONNX, low bits first. The
// elements of a string tensor are std::string objects.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/tensor/dtype.h"

namespace onnxc::inline base {

using Extents = std::vector<int64_t>;

int64_t element_count(std::span<const int64_t> extents);  // Throws on overflow or a negative size.

inline constexpr int kHostMemory = -1;

class Tensor {
 public:
  Tensor() = default;  // f32[0]

  // Aligned to 64 bytes. Both throw Kind::OutOfMemory. Strings start empty either way.
  static Tensor uninitialized(DType dtype, Extents extents);
  static Tensor zeros(DType dtype, Extents extents);
  // Refers to `data`, which `owner` keeps alive. With no owner, the caller does.
  static Tensor borrow(DType dtype, Extents extents, const void* data,
                       std::shared_ptr<const void> owner);
  // The same in the memory of a GPU. Only a session takes or gives such a tensor, and the host
  // cannot read its elements: `bytes` is their address there.
  static Tensor on_device(DType dtype, Extents extents, const void* address,
                          std::shared_ptr<const void> owner, int device);
  // Each value is converted to `dtype` as `write_row` does.
  static Tensor of_floats(DType dtype, Extents extents, const std::vector<double>& values);
  static Tensor of_integers(DType dtype, Extents extents, const std::vector<int64_t>& values);
  static Tensor of_strings(Extents extents, std::vector<std::string> values);

  DType dtype() const { return dtype_; }
  const Extents& extents() const { return extents_; }
  int rank() const { return static_cast<int>(extents_.size()); }
  int64_t size() const { return size_; }
  int64_t byte_size() const { return onnxc::byte_size(dtype_, size_); }

  int device() const { return device_; }  // The GPU's number, or kHostMemory.
  bool is_on_device() const { return device_ != kHostMemory; }

  bool is_aligned() const;  // To its element.
  bool has_owner() const { return owner_ != nullptr; }
  // If so, nothing else can see the elements, and whoever holds the tensor may change them.
  bool is_sole_owner() const { return owner_.use_count() == 1; }

  const std::byte* bytes() const { return data_; }
  // Only for whoever made the tensor, before sharing it.
  std::byte* mutable_bytes() { return const_cast<std::byte*>(data_); }

  // For aligned tensors whose elements are stored as T.
  template <class T>
  std::span<const T> elements() const {
    return {reinterpret_cast<const T*>(data_), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<T> mutable_elements() {
    return {reinterpret_cast<T*>(mutable_bytes()), static_cast<size_t>(size_)};
  }

  // All elements, converted as `read_row` does.
  std::vector<double> to_floats() const;
  std::vector<int64_t> to_integers() const;

  Tensor reshaped(Extents extents) const;  // Shares the elements.
  Tensor aligned() const;                  // Itself if it is aligned to its element, else a copy.
  Tensor copy() const;

  // The same type, extents and bits.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  Tensor(DType dtype, Extents extents, const void* data, std::shared_ptr<const void> owner);

  DType dtype_ = DType::F32;
  int device_ = kHostMemory;
  Extents extents_ = {0};
  int64_t size_ = 0;
  const std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

std::string describe(DType dtype, std::span<const int64_t> extents);  // "f32[1,3,224,224]"
std::string describe(const Tensor& tensor);

}  // namespace onnxc::inline base
