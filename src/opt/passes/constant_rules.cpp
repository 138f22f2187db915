// Small constants are computed now. One that repeats a single element is stored as that element.
#include <algorithm>
#include <cstring>

#include "base/tensor/rows.h"
#include "opt/passes/rules.h"
#include "opt/passes/simplify.h"

namespace onnxc::opt::rules {
namespace {

// Up to this size a folded constant may be larger than what it was computed from.
constexpr int64_t kMaxExpandedBytes = 1024;

int64_t byte_size_of(Value value) {
  return byte_size(value.dtype(), element_count(value.type().extents()));
}

// The bytes behind a small operand that is a constant with no work of its own.
std::optional<int64_t> stored_bytes(Value operand) {
  if (!is_small(operand.type())) return std::nullopt;
  const Value stored = operand.op() == Op::Broadcast ? operand.operand(0) : operand;
  if (stored.op() != Op::Constant && stored.op() != Op::Iota) return std::nullopt;
  return byte_size_of(stored);
}

bool repeats_one_element(const Tensor& tensor) {
  const int bits = bit_width(tensor.dtype());
  if (tensor.size() < 2 || tensor.dtype() == DType::String || bits % 8 != 0) return false;
  const int64_t step = bits / 8;
  return std::memcmp(tensor.bytes(), tensor.bytes() + step, tensor.byte_size() - step) == 0;
}

}  // namespace

// Never expands a broadcast or a widening cast to more than a trifle.
std::optional<Value> fold_constant(Value value, const RewriteContext&) {
  const Op op = value.op();
  if (op == Op::Constant || op == Op::Iota || op == Op::Broadcast) return std::nullopt;
  if (!value.is_constant() || !is_small(value.type())) return std::nullopt;
  int64_t operand_bytes = 0;
  for (const Value operand : value.operands()) {
    const std::optional<int64_t> bytes = stored_bytes(operand);
    if (!bytes) return std::nullopt;
    operand_bytes += *bytes;
  }
  if (byte_size_of(value) > std::max(operand_bytes, kMaxExpandedBytes)) return std::nullopt;
  std::optional<Tensor> tensor = small_constant(value);
  if (!tensor) return std::nullopt;
  return constant(value.graph(), std::move(*tensor));
}

//   constant [2,2,2]   ->   broadcast (constant [2])
std::optional<Value> shrink_uniform_constant(Value value, const RewriteContext&) {
  const auto* whole = value.as<Constant>();
  if (whole == nullptr || !repeats_one_element(whole->tensor)) return std::nullopt;
  Tensor element = Tensor::uninitialized(value.dtype(), Extents(value.rank(), 1));
  copy_elements(element, 0, whole->tensor, 0, 1);
  return stretched(constant(value.graph(), std::move(element)), value.shape());
}

// A view of one broadcast element is a broadcast of that element.
std::optional<Value> view_uniform_value(Value value, const RewriteContext&) {
  const Op op = value.op();
  if (op != Op::Reshape && op != Op::Transpose && op != Op::Slice) return std::nullopt;
  const Value x = value.operand(0);
  if (x.op() != Op::Broadcast || !has_one_element(x.operand(0))) return std::nullopt;
  return stretched(reshaped(x.operand(0), Shape(value.rank(), 1)), value.shape());
}

}  // namespace onnxc::opt::rules
