// Library kernels: ordinary C++ for what is too irregular for primitives, each with its shape rule.
//
// ir/library/families.h lists them, with their operands and attributes:
//
//   call_library(graph, "concat_from_sequence", operands, {attribute("axis", 1)});
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/support/run_context.h"
#include "ir/graph.h"

namespace onnxc::inline ir {

struct LibraryArguments {
  std::span<const RuntimeValue> operands;
  const Attributes& attributes;
  const RunContext& context;
};

struct LibraryKernel {
  std::string_view name;
  size_t min_operands;
  size_t max_operands;
  // Throws Error for operands that are certain to be wrong. Results may have kUnknownExtent.
  std::vector<Type> (*infer)(std::span<const Type> operands, const Attributes& attributes);
  // Checks what types cannot tell. Results may share elements with operands.
  std::vector<RuntimeValue> (*run)(const LibraryArguments& args);
  bool pure = true;
};

// Throws Error if there is none of that name, or it takes another number of operands.
const LibraryKernel& find_kernel(std::string_view name, size_t operand_count);

// Adds a call to the graph, with the result types that the kernel's rule gives.
std::vector<Value> call_library(Graph& graph, std::string_view name,
                                std::span<const Value> operands, Attributes attributes = {});

std::vector<RuntimeValue> run_library(const LibraryCall& call,
                                      std::span<const RuntimeValue> operands,
                                      const RunContext& context = {});

// Hands a dimension to a kernel as an empty tensor, u8[size,0]. Unlike the value of a scalar, that
// is known to the kernel's shape rule, so no new symbol comes of it. Stored programs hold these.
Value size_operand(Graph& graph, Dim size);

Attributes::value_type attribute(std::string name, int64_t value);
Attributes::value_type attribute(std::string name, DType dtype);  // As its ONNX number.

const Tensor* find_attribute(const Attributes& attributes, std::string_view name);

// These throw Kind::InvalidAttribute if it is malformed, or missing and has no default.
int64_t integer_attribute(const Attributes& attributes, std::string_view name,
                          std::optional<int64_t> if_missing = std::nullopt);
DType dtype_attribute(const Attributes& attributes, std::string_view name);
std::span<const std::string> texts_attribute(const Attributes& attributes, std::string_view name);

}  // namespace onnxc::inline ir
