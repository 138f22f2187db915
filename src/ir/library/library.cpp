#include "ir/library/library.h"

#include <fmt/core.h>

#include "ir/builder.h"
#include "ir/library/families.h"

namespace onnxc::inline ir {
namespace {

const LibraryKernel& kernel_for(std::string_view name, size_t operand_count) {
  const LibraryKernel* kernel = find_kernel(name);
  if (kernel == nullptr)
    throw Error(Kind::UnsupportedOperator, fmt::format("there is no library kernel '{}'", name));
  if (operand_count < kernel->min_operands || operand_count > kernel->max_operands)
    throw Error(Kind::InvalidGraph, fmt::format("{} cannot take {} operands", name, operand_count));
  return *kernel;
}

}  // namespace

const LibraryKernel* find_kernel(std::string_view name) {
  for (const auto family :
       {block_kernels, fourier_kernels, image_kernels, lookup_kernels, map_kernels, numeric_kernels,
        optional_kernels, ordering_kernels, pairwise_kernels, random_kernels, rank_kernels,
        region_kernels, search_kernels, sequence_kernels, string_kernels, suppression_kernels,
        text_kernels, tree_kernels}) {
    for (const LibraryKernel& kernel : family()) {
      if (kernel.name == name) return &kernel;
    }
  }
  return nullptr;
}

std::vector<Value> call_kernel(Graph& graph, std::string_view name, std::span<const Value> operands,
                               Attributes attributes) {
  const LibraryKernel& kernel = kernel_for(name, operands.size());
  std::vector<Type> types;
  types.reserve(operands.size());
  for (const Value operand : operands) {
    types.push_back(operand.type());
    for (Dim& dim : types.back().shape) dim = graph.resolve(dim);
  }
  const std::vector<Type> result_types = kernel.infer(types, attributes);
  return library_call(graph, {std::string(name), std::move(attributes), kernel.pure}, operands,
                      result_types);
}

std::vector<RuntimeValue> run_kernel(const LibraryCall& call,
                                     std::span<const RuntimeValue> operands) {
  return kernel_for(call.name, operands.size()).run(operands, call.attributes);
}

}  // namespace onnxc::inline ir
