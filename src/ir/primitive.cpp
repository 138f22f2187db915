#include "ir/primitive.h"

#include <iterator>

namespace onnxc::inline ir {

Operation::Operation() = default;
Operation::Operation(const Operation& other) = default;
Operation::Operation(Operation&& other) noexcept = default;
Operation& Operation::operator=(const Operation& other) = default;
Operation& Operation::operator=(Operation&& other) noexcept = default;
Operation::~Operation() = default;

bool is_elementwise(Op op) { return op >= Op::Unary && op <= Op::Bitcast; }

std::string_view name_of(Op op) {
  static constexpr std::string_view kNames[] = {
      "input",        "constant",     "iota",          "dims_as_value",
      "value_as_dim", "unary",        "binary",        "compare",
      "select",       "cast",         "bitcast",       "reshape",
      "transpose",    "broadcast",    "slice",         "pad",
      "concat",       "gather",       "scatter",       "reduce",
      "arg_reduce",   "scan",         "window_reduce", "matmul",
      "convolution",  "guard",        "result",        "if",
      "loop",         "library_call", "deferred"};
  static_assert(std::size(kNames) == std::variant_size_v<OperationVariant>);
  return kNames[static_cast<size_t>(op)];
}

BinaryOp binary_op(Combiner combiner) {
  switch (combiner) {
    case Combiner::Add:
      return BinaryOp::Add;
    case Combiner::Multiply:
      return BinaryOp::Multiply;
    case Combiner::Min:
      return BinaryOp::Min;
    case Combiner::Max:
      return BinaryOp::Max;
    case Combiner::Replace:
      break;
  }
  ONNXC_UNREACHABLE();
}

}  // namespace onnxc::inline ir
