// Tensors as the bytes that files hold. Not for strings.
#pragma once

#include <string_view>

#include "base/tensor/tensor.h"

namespace onnxc::inline base {

std::string_view raw_bytes(const Tensor& tensor);

// A file may use any byte but zero for true; kernels rely on one. Copies only if it must.
Tensor with_clean_bools(Tensor tensor);

// An aligned copy of `bytes`, which are as many as the tensor takes, with clean bools.
Tensor from_raw_bytes(DType dtype, Extents extents, std::string_view bytes);

// In row-major order, what a file stores in another. It takes strings too.
Tensor strided_copy(const Tensor& storage, int64_t offset, const Extents& sizes,
                    const Extents& strides);

}  // namespace onnxc::inline base
