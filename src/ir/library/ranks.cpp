// The kernel that ends a stretch of unranked values without deferring the operator that follows.
#include <fmt/core.h>

#include "base/support/limits.h"
#include "ir/builder.h"
#include "ir/library/families.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

std::vector<Type> infer_with_rank(std::span<const Type> operands, const Attributes& attributes) {
  expect_operand(operands[0], operands[0].is_tensor(), "a tensor");
  const int64_t rank = integer_attribute(attributes, "rank");
  if (rank < 0 || rank > kMaxRank)
    throw Error(Kind::LimitExceeded, fmt::format("a tensor cannot have rank {}", rank));
  return {Type{operands[0].dtype, Shape(rank, kUnknownExtent)}};
}

std::vector<RuntimeValue> run_with_rank(std::span<const RuntimeValue> operands,
                                        const Attributes& attributes) {
  const Tensor& x = operands[0].tensor();
  const int64_t rank = integer_attribute(attributes, "rank");
  if (x.rank() == rank) return {x};
  if (rank == 0 && x.size() == 1) return {x.reshaped({})};
  throw Error(Kind::ShapeMismatch, fmt::format("{} must have rank {}", describe(x), rank));
}

constexpr LibraryKernel kKernels[] = {
    {"with_rank", 1, 1, infer_with_rank, run_with_rank},
};

}  // namespace

std::span<const LibraryKernel> rank_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
