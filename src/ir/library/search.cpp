// Kernels that look for elements, so that the size of their result depends on the data.
#include <algorithm>
#include <array>

#include "ir/library/families.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

std::vector<Type> infer_nonzero(std::span<const Type> operands, const Attributes&) {
  const Type& x = operands[0];
  expect_operand(x, x.is_tensor() && x.dtype != DType::C64 && x.dtype != DType::C128,
                 "a tensor of real numbers, bools or strings");
  // For a scalar the spec has no rows, and ONNX Runtime has one.
  const int64_t rows = x.ranked ? std::max<int64_t>(std::ssize(x.shape), 1) : kUnknownExtent;
  return {Type{DType::I64, {rows, kUnknownExtent}}};
}

std::vector<int64_t> nonzero_offsets(const Tensor& x) {
  std::vector<int64_t> offsets;
  if (x.dtype() == DType::String) {
    for (int64_t i = 0; i < x.size(); ++i) {
      if (!x.elements<std::string>()[i].empty()) offsets.push_back(i);
    }
    return offsets;
  }
  std::array<double, 512> row;
  for (int64_t first = 0; first < x.size(); first += std::ssize(row)) {
    const int64_t count = std::min<int64_t>(std::ssize(row), x.size() - first);
    read_row(x, first, std::span(row).first(count));
    for (int64_t i = 0; i < count; ++i) {
      if (row[i] != 0) offsets.push_back(first + i);
    }
  }
  return offsets;
}

std::vector<RuntimeValue> run_nonzero(std::span<const RuntimeValue> operands, const Attributes&) {
  const Tensor& x = operands[0].tensor();
  const Extents extents = x.rank() == 0 ? Extents{1} : x.extents();
  const std::vector<int64_t> offsets = nonzero_offsets(x);
  Tensor result = Tensor::uninitialized(DType::I64, {std::ssize(extents), std::ssize(offsets)});
  const std::span<int64_t> positions = result.mutable_elements<int64_t>();
  for (size_t i = 0; i < offsets.size(); ++i) {
    int64_t rest = offsets[i];
    for (size_t axis = extents.size(); axis-- > 0;) {
      positions[(axis * offsets.size()) + i] = rest % extents[axis];
      rest /= extents[axis];
    }
  }
  return {result};
}

constexpr LibraryKernel kKernels[] = {
    {"nonzero", 1, 1, infer_nonzero, run_nonzero},
};

}  // namespace

std::span<const LibraryKernel> search_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
