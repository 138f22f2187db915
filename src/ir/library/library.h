// Library kernels: ordinary C++ for what is too irregular for primitives, each with its shape rule.
//
// ir/library/families.h lists them, with their operands and attributes.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "ir/library/attributes.h"

namespace onnxc::inline ir {

struct LibraryKernel {
  std::string_view name;
  size_t min_operands;
  size_t max_operands;
  // Throws Error for operands that are certain to be wrong. Results may have kUnknownExtent.
  std::vector<Type> (*infer)(std::span<const Type> operands, const Attributes& attributes);
  // Checks what types cannot tell. Results may share elements with operands.
  std::vector<RuntimeValue> (*run)(std::span<const RuntimeValue> operands,
                                   const Attributes& attributes);
  bool pure = true;
};

const LibraryKernel* find_kernel(std::string_view name);  // Null if there is none.

// Adds a call to the graph, with the result types that the kernel's rule gives.
std::vector<Value> call_kernel(Graph& graph, std::string_view name, std::span<const Value> operands,
                               Attributes attributes = {});

std::vector<RuntimeValue> run_kernel(const LibraryCall& call,
                                     std::span<const RuntimeValue> operands);

}  // namespace onnxc::inline ir
