#include "ir/library/tables.h"

#include <fmt/core.h>

#include "base/support/diagnostic.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {

void expect_tensor(const Type& type, DType dtype, int rank) {
  if (type.is_ranked_tensor() && type.dtype == dtype && std::ssize(type.shape) == rank) return;
  expect_operand(type, false, fmt::format("a tensor of {} with rank {}", name_of(dtype), rank));
}

Tensor checked_tensor(const RuntimeValue& operand, DType dtype, int rank) {
  const Tensor& tensor = operand.tensor();
  if (tensor.dtype() != dtype || tensor.rank() != rank)
    expect_tensor({tensor.dtype(), to_shape(tensor.extents())}, dtype, rank);
  return tensor.aligned();
}

void reject_tables() { throw Error(Kind::InvalidValue, "the kernel's tables do not fit together"); }

}  // namespace onnxc::inline ir
