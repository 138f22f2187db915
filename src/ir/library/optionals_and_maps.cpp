// Library kernels that make optionals and maps, and take them apart.
#include <algorithm>
#include <numeric>

#include "base/support/memory.h"
#include "ir/library/families.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

std::vector<Type> infer_wrap(std::span<const Type> operands, const Attributes&) {
  expect_operand(operands[0], !is_container(operands[0], Container::Optional),
                 "a tensor or a sequence");
  return {container_of(Container::Optional, operands[0])};
}

std::vector<RuntimeValue> run_wrap(const LibraryArguments& args) {
  return {RuntimeValue::some(args.operands[0])};
}

std::vector<Type> infer_none(std::span<const Type>, const Attributes& attributes) {
  std::vector<Container> containers = {Container::Optional};
  if (integer_attribute(attributes, "sequence", 0) != 0) containers.push_back(Container::Sequence);
  return {bottom_container(containers, dtype_attribute(attributes, "dtype"))};
}

std::vector<RuntimeValue> run_none(const LibraryArguments&) { return {RuntimeValue::none()}; }

std::vector<Type> infer_has(std::span<const Type>, const Attributes&) {
  return {Type{DType::Bool}};
}

std::vector<RuntimeValue> run_has(const LibraryArguments& args) {
  const bool has = !args.operands[0].is(Container::Optional) || !args.operands[0].items().empty();
  return {Tensor::of_integers(DType::Bool, {}, {has ? 1 : 0})};
}

std::vector<Type> infer_get(std::span<const Type> operands, const Attributes&) {
  return {is_container(operands[0], Container::Optional) ? item_of(operands[0]) : operands[0]};
}

std::vector<RuntimeValue> run_get(const LibraryArguments& args) {
  if (!args.operands[0].is(Container::Optional)) return {args.operands[0]};
  if (args.operands[0].items().empty())
    throw Error(Kind::InvalidValue, "the optional holds nothing");
  return {args.operands[0].items()[0]};
}

std::vector<Type> infer_items(std::span<const Type> operands, const Attributes&) {
  const Type& map = operands[0];
  expect_operand(map, map.containers == std::vector{Container::Map}, "a map of single values");
  return {Type{map.key, {kUnknownExtent}}, Type{map.dtype, {kUnknownExtent}}};
}

Tensor permuted(const Tensor& vector, std::span<const int64_t> order) {
  Tensor result = Tensor::uninitialized(vector.dtype(), vector.extents());
  for (int64_t i = 0; i < result.size(); ++i) copy_elements(result, i, vector, order[i], 1);
  return result;
}

std::vector<RuntimeValue> run_items(const LibraryArguments& args) {
  ONNXC_CHECK(args.operands[0].is(Container::Map));
  const Tensor& keys = args.operands[0].items()[0].tensor();
  const Tensor& values = args.operands[0].items()[1].tensor();
  if (keys.dtype() == DType::String) return {keys, values};
  const std::vector<int64_t> numbers = keys.to_integers();
  std::vector<int64_t> order(numbers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](int64_t a, int64_t b) { return numbers[a] < numbers[b]; });
  return {permuted(keys, order), permuted(values, order)};
}

std::vector<Type> infer_zip(std::span<const Type> operands, const Attributes&) {
  expect_tensor(operands[0], DType::F32, 2);
  return {Type{.dtype = DType::F32,
               .containers = {Container::Sequence, Container::Map},
               .key = operands[1].dtype}};
}

std::vector<RuntimeValue> run_zip(const LibraryArguments& args) {
  const Tensor rows = checked_tensor(args.operands[0], DType::F32, 2);
  const Tensor& keys = args.operands[1].tensor();
  check_tables(keys.extents() == Extents{rows.extents()[1]});
  std::vector<RuntimeValue> maps;
  reserve_checked(maps, rows.extents()[0]);
  for (int64_t row = 0; row < rows.extents()[0]; ++row) {
    Tensor values = Tensor::uninitialized(DType::F32, keys.extents());
    copy_elements(values, 0, rows, row * keys.size(), keys.size());
    maps.push_back(RuntimeValue::map(keys, std::move(values)));
  }
  return {RuntimeValue::sequence(std::move(maps))};
}

constexpr LibraryKernel kKernels[] = {
    {"map_items", 1, 1, infer_items, run_items},   {"zip_map", 2, 2, infer_zip, run_zip},
    {"optional_wrap", 1, 1, infer_wrap, run_wrap}, {"optional_none", 0, 0, infer_none, run_none},
    {"optional_has", 1, 1, infer_has, run_has},    {"optional_get", 1, 1, infer_get, run_get},
};

}  // namespace

std::span<const LibraryKernel> optional_and_map_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
