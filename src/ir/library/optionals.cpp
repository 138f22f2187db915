// Kernels on values that may be absent.
#include "ir/library/families.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

std::vector<Type> infer_wrap(std::span<const Type> operands, const Attributes&) {
  expect_operand(operands[0], !is_container(operands[0], Container::Optional),
                 "a tensor or a sequence");
  return {container_of(Container::Optional, operands[0])};
}

std::vector<RuntimeValue> run_wrap(std::span<const RuntimeValue> operands, const Attributes&) {
  return {RuntimeValue::some(operands[0])};
}

std::vector<Type> infer_none(std::span<const Type>, const Attributes& attributes) {
  std::vector<Container> containers = {Container::Optional};
  if (integer_attribute(attributes, "sequence", 0) != 0) containers.push_back(Container::Sequence);
  return {vacant_container(containers, dtype_attribute(attributes, "dtype"))};
}

std::vector<RuntimeValue> run_none(std::span<const RuntimeValue>, const Attributes&) {
  return {RuntimeValue::none()};
}

std::vector<Type> infer_has(std::span<const Type>, const Attributes&) {
  return {Type{DType::Bool}};
}

std::vector<RuntimeValue> run_has(std::span<const RuntimeValue> operands, const Attributes&) {
  const bool has = !operands[0].is(Container::Optional) || !operands[0].items().empty();
  return {Tensor::of_integers(DType::Bool, {}, {has ? 1 : 0})};
}

std::vector<Type> infer_get(std::span<const Type> operands, const Attributes&) {
  return {is_container(operands[0], Container::Optional) ? item_of(operands[0]) : operands[0]};
}

std::vector<RuntimeValue> run_get(std::span<const RuntimeValue> operands, const Attributes&) {
  if (!operands[0].is(Container::Optional)) return {operands[0]};
  if (operands[0].items().empty()) throw Error(Kind::InvalidValue, "the optional holds nothing");
  return {operands[0].items()[0]};
}

constexpr LibraryKernel kKernels[] = {
    {"optional_wrap", 1, 1, infer_wrap, run_wrap},
    {"optional_none", 0, 0, infer_none, run_none},
    {"optional_has", 1, 1, infer_has, run_has},
    {"optional_get", 1, 1, infer_get, run_get},
};

}  // namespace

std::span<const LibraryKernel> optional_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
