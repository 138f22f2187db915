// Every element-wise operation on every type that has generated code, with its special values.
#pragma once

#include "harness/compiled_graph.h"

namespace onnxc {

inline constexpr std::array kGeneratedTypes = {
    DType::F32, DType::F64, DType::F16, DType::BF16, DType::Bool, DType::I8, DType::U8,
    DType::I16, DType::U16, DType::I32, DType::U32,  DType::I64,  DType::U64};

// Every pair of special values: a column and a row. Some repeat if that makes their number a
// multiple of `lanes`.
std::vector<RuntimeValue> special_inputs(DType dtype, int lanes = 1);
std::unique_ptr<Graph> all_operations(DType dtype, bool with_c_library, int lanes = 1);

// The evaluator calls it. A target without it is held to the bounds of codegen/loop/libm/libm.h.
enum class CLibrary : uint8_t { Present, Absent };
void expect_like_evaluator(Graph& graph, std::span<const RuntimeValue> inputs,
                           std::span<const RuntimeValue> actual,
                           CLibrary library = CLibrary::Present);

}  // namespace onnxc
