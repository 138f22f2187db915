#include "base/tensor/raw.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "base/support/diagnostic.h"
#include "base/tensor/rows.h"

namespace onnxc::inline base {

std::string_view raw_bytes(const Tensor& tensor) {
  ONNXC_CHECK(tensor.dtype() != DType::String);
  return {reinterpret_cast<const char*>(tensor.bytes()), static_cast<size_t>(tensor.byte_size())};
}

Tensor with_clean_bools(Tensor tensor) {
  if (tensor.dtype() != DType::Bool) return tensor;
  const std::span<const uint8_t> bytes = tensor.elements<uint8_t>();
  if (std::all_of(bytes.begin(), bytes.end(), [](uint8_t byte) { return byte <= 1; }))
    return tensor;
  Tensor clean = tensor.copy();
  for (uint8_t& byte : clean.mutable_elements<uint8_t>()) byte = byte != 0 ? 1 : 0;
  return clean;
}

Tensor from_raw_bytes(DType dtype, Extents extents, std::string_view bytes) {
  const Tensor borrowed = Tensor::borrow(dtype, std::move(extents), bytes.data(), nullptr);
  ONNXC_CHECK(raw_bytes(borrowed).size() == bytes.size());
  return with_clean_bools(borrowed.copy());
}

Tensor strided_copy(const Tensor& storage, int64_t offset, const Extents& sizes,
                    const Extents& strides) {
  Tensor dense = Tensor::uninitialized(storage.dtype(), sizes);
  const int64_t row = sizes.empty() ? 1 : sizes.back();
  for (int64_t first = 0; first < dense.size(); first += row) {
    int64_t from = offset;
    int64_t rest = first;
    for (size_t axis = sizes.size(); axis-- > 0; rest /= sizes[axis])
      from += (rest % sizes[axis]) * strides[axis];
    copy_elements(dense, first, storage, from, row, row == 1 ? 1 : strides.back());
  }
  return dense;
}

}  // namespace onnxc::inline base
