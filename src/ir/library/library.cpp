#include "ir/library/library.h"

#include <fmt/core.h>

#include "ir/builder.h"
#include "ir/library/families.h"

namespace onnxc::inline ir {

const LibraryKernel& find_kernel(std::string_view name, size_t operand_count) {
  for (const auto family :
       {block_kernels, fourier_kernels, image_kernels, lookup_kernels, nms_kernels, numeric_kernels,
        optional_and_map_kernels, random_kernels, roi_kernels, selection_kernels, sequence_kernels,
        svm_kernels, text_kernels, tree_kernels}) {
    for (const LibraryKernel& kernel : family()) {
      if (kernel.name != name) continue;
      if (operand_count >= kernel.min_operands && operand_count <= kernel.max_operands)
        return kernel;
      throw Error(Kind::InvalidGraph,
                  fmt::format("{} cannot take {} operands", name, operand_count));
    }
  }
  throw Error(Kind::UnsupportedOperator, fmt::format("there is no library kernel '{}'", name));
}

std::vector<Value> call_library(Graph& graph, std::string_view name,
                                std::span<const Value> operands, Attributes attributes) {
  const LibraryKernel& kernel = find_kernel(name, operands.size());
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

std::vector<RuntimeValue> run_library(const LibraryCall& call,
                                      std::span<const RuntimeValue> operands,
                                      const RunContext& context) {
  return find_kernel(call.name, operands.size()).run({operands, call.attributes, context});
}

Value size_operand(Graph& graph, Dim size) { return full(scalar(graph, DType::U8, 0), {size, 0}); }

Attributes::value_type attribute(std::string name, int64_t value) {
  return {std::move(name), Tensor::of_integers(DType::I64, {}, {value})};
}

Attributes::value_type attribute(std::string name, DType dtype) {
  return attribute(std::move(name), static_cast<int64_t>(dtype));
}

const Tensor* find_attribute(const Attributes& attributes, std::string_view name) {
  for (const auto& [key, tensor] : attributes) {
    if (key == name) return &tensor;
  }
  return nullptr;
}

int64_t integer_attribute(const Attributes& attributes, std::string_view name,
                          std::optional<int64_t> if_missing) {
  const Tensor* tensor = find_attribute(attributes, name);
  if (tensor == nullptr && if_missing) return *if_missing;
  if (tensor == nullptr || tensor->size() != 1 || !is_integer(tensor->dtype()))
    throw Error(Kind::InvalidAttribute, fmt::format("attribute '{}' must be an integer", name));
  return tensor->to_integers()[0];
}

DType dtype_attribute(const Attributes& attributes, std::string_view name) {
  const int64_t number = integer_attribute(attributes, name);
  if (const std::optional<DType> dtype = dtype_from_onnx(number)) return *dtype;
  throw Error(Kind::InvalidAttribute,
              fmt::format("attribute '{}' is {}, which is no element type", name, number));
}

std::span<const std::string> texts_attribute(const Attributes& attributes, std::string_view name) {
  const Tensor* tensor = find_attribute(attributes, name);
  if (tensor == nullptr || tensor->dtype() != DType::String || tensor->size() == 0)
    throw Error(Kind::InvalidAttribute, fmt::format("attribute '{}' must be text", name));
  return tensor->elements<std::string>();
}

}  // namespace onnxc::inline ir
