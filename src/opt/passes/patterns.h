// Matching and building, for rules.
//
// Rules do not use the builder, which would guard again what it cannot prove again. They know that
// the graph was right, and give their new primitives' shapes themselves.
#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"
#include "opt/passes/context.h"

namespace onnxc::opt {

// No larger constant is computed, or read by a rule, before the program is written.
inline constexpr int64_t kMaxSmallElements = 16384;

bool is_binary(Value value, BinaryOp op);
inline bool is_byte(DType dtype) { return dtype == DType::I8 || dtype == DType::U8; }
bool has_one_element(Value value);
bool is_small(const Type& type);

// Whether results of this type round only as their arithmetic does, so that constants may merge.
inline bool is_wide_float(DType dtype) { return dtype == DType::F32 || dtype == DType::F64; }

// Nothing unless the value is constant, small, and can be computed without an error.
std::optional<Tensor> small_constant(Value value, const RewriteContext& context);

// A primitive with the element type of `like`, blamed on its nodes and then on the current ones.
Value make(Value like, Operation operation, const std::vector<Value>& operands, Shape shape);
// The same operation as `like`.
Value remake(Value like, const std::vector<Value>& operands, Shape shape);

Value make_constant(Graph& graph, Tensor tensor);
Value make_number(Value like, double number);  // One element, of the type and rank of `like`.
Value make_binary(BinaryOp op, Value a, Value b);
Value make_cast(Value x, DType dtype);

// Applies to `x` the primitives of a chain through first operands, whose last one comes first.
// Views keep their shapes and take the type of `x`; element-wise steps do the opposite.
Value replay(const std::vector<Value>& chain, Value x);

// ---- Matmuls and convolutions

bool is_contraction(Value value);
Axes summed_axes(Value contraction);  // Of its right operand. The first is the innermost depth.
// Whether its depth can be cut into words of up to four elements, once it is padded at its end.
bool has_whole_words(Value contraction);
// `x`, which is like the right operand but for size 1 on the summed axes, like the result.
Value along_result(Value x, Value contraction);

// The axes whose size is, or with `units` false is not, a plain 1.
Axes axes_where(const Shape& shape, bool units);

// Whether it is a Broadcast, and not one that a run may find to stretch a dimension or not.
bool stretches_only_plain_ones(Value value);

// The shape that element-wise operands of one rank span.
Shape spanned_shape(const std::vector<Value>& operands);

// Both return `x` where it has the shape already.
Value reshaped(Value x, const Shape& shape);
Value stretched(Value x, const Shape& shape);

}  // namespace onnxc::opt
