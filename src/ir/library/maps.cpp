// Kernels that make maps, and take them apart.
#include <algorithm>
#include <numeric>

#include "base/support/memory.h"
#include "ir/library/families.h"
#include "ir/library/operands.h"
#include "ir/library/tables.h"

namespace onnxc::inline ir {
namespace {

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

std::vector<RuntimeValue> run_items(std::span<const RuntimeValue> operands, const Attributes&) {
  ONNXC_CHECK(operands[0].is(Container::Map));
  const Tensor& keys = operands[0].items()[0].tensor();
  const Tensor& values = operands[0].items()[1].tensor();
  if (keys.dtype() == DType::String) return {keys, values};
  const std::vector<int64_t> numbers = keys.to_integers();
  std::vector<int64_t> order(numbers.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(),
            [&](int64_t a, int64_t b) { return numbers[a] < numbers[b]; });
  return {permuted(keys, order), permuted(values, order)};
}

std::vector<Type> infer_zip(std::span<const Type> operands, const Attributes&) {
  expect_tensor(operands[0], DType::F32, 2);
  return {Type{.dtype = DType::F32,
               .containers = {Container::Sequence, Container::Map},
               .key = operands[1].dtype}};
}

std::vector<RuntimeValue> run_zip(std::span<const RuntimeValue> operands, const Attributes&) {
  const Tensor rows = checked_tensor(operands[0], DType::F32, 2);
  const Tensor& keys = operands[1].tensor();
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
    {"map_items", 1, 1, infer_items, run_items},
    {"zip_map", 2, 2, infer_zip, run_zip},
};

}  // namespace

std::span<const LibraryKernel> map_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
