#include "frontend/importer/constants.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/dim_walk.h"
#include "ir/evaluator/evaluate.h"

namespace onnxc::frontend {
namespace {

bool depends_on_operands_only(const Primitive& primitive) {
  const Op op = primitive.op();
  if (op == Op::Input || op == Op::If || op == Op::Loop || op == Op::Deferred) return false;
  const auto* call = std::get_if<LibraryCall>(&primitive.operation);
  if (call != nullptr && !call->pure) return false;
  const std::vector<Dim> dims = dims_of(primitive);
  return primitive.bindings.empty() &&
         std::all_of(dims.begin(), dims.end(), [](Dim dim) { return dim.is_constant(); });
}

bool may_be_shape_part(const Type& type) {
  constexpr int64_t kMaxLength = 64;
  const bool integral =
      type.dtype == DType::I64 || type.dtype == DType::I32 || type.dtype == DType::Bool;
  return integral && type.is_static() && product(type.shape).constant() <= kMaxLength;
}

}  // namespace

bool Constants::is_constant(ValueId id) {
  while (std::ssize(constant_) <= id) {
    const Primitive& next = graph_.at(static_cast<ValueId>(constant_.size()));
    constant_.push_back(std::all_of(next.operands.begin(), next.operands.end(),
                                    [&](ValueId operand) { return constant_[operand]; }) &&
                        depends_on_operands_only(next));
  }
  return constant_[id];
}

std::optional<Tensor> Constants::evaluate(Value value) {
  if (const auto* known = value.as<Constant>()) return known->tensor;
  if (!value.type().is_static() || !is_constant(value.id())) return std::nullopt;
  return fold_within_limit(graph_, value.id());
}

Value Constants::fold_shape_part(Value value) {
  if (value.op() == Op::Constant || !may_be_shape_part(value.type())) return value;
  const std::optional<Tensor> known = evaluate(value);
  return known ? constant(value.graph(), *known) : value;
}

}  // namespace onnxc::frontend
