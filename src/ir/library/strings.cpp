// Kernels on tensors of strings.
#include <fmt/core.h>

#include "base/support/memory.h"
#include "ir/library/families.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

std::vector<Type> infer_concat(std::span<const Type> operands, const Attributes&) {
  for (const Type& type : operands)
    expect_operand(type, type.is_tensor() && type.dtype == DType::String, "a tensor of strings");
  return {operands[0].ranked ? operands[0] : operands[1]};
}

std::vector<RuntimeValue> run_concat(std::span<const RuntimeValue> operands, const Attributes&) {
  const Tensor& a = operands[0].tensor();
  const Tensor& b = operands[1].tensor();
  ONNXC_CHECK(a.dtype() == DType::String && b.dtype() == DType::String);
  if (a.extents() != b.extents()) {
    throw Error(Kind::ShapeMismatch,
                fmt::format("cannot join the strings of {} and {}", describe(a), describe(b)));
  }
  Tensor result = Tensor::uninitialized(DType::String, a.extents());
  const std::span<std::string> joined = result.mutable_elements<std::string>();
  for (size_t i = 0; i < joined.size(); ++i) {
    const std::string& front = a.elements<std::string>()[i];
    const std::string& back = b.elements<std::string>()[i];
    const MemoryClaim claim(std::ssize(front) + std::ssize(back));
    joined[i].reserve(front.size() + back.size());
    joined[i].append(front).append(back);
  }
  return {result};
}

constexpr LibraryKernel kKernels[] = {
    {"string_concat", 2, 2, infer_concat, run_concat},
};

}  // namespace

std::span<const LibraryKernel> string_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
