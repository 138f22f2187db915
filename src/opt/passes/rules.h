// What rules share: questions about values, and shorthand for building a replacement.
//
// Rules do not use the builder, which would guard again what it cannot prove again. They know that
// the graph was right, and take their types from `add_inferred` of ir/type_rules.h.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "ir/type_rules.h"
#include "opt/passes/match.h"
#include "opt/passes/rewrite.h"

namespace onnxc::opt {

// No larger constant is computed, or read by a rule, before the program is written.
inline constexpr int64_t kMaxSmallElements = 16384;

inline bool is_binary(Value value, BinaryOp op) { return m::binary(op, m::any, m::any)(value); }
inline bool is_byte(DType dtype) { return dtype == DType::I8 || dtype == DType::U8; }
bool has_one_element(Value value);
bool is_small(const Type& type);

// Whether results of this type round only as their arithmetic does, so that constants may merge.
inline bool is_wide_float(DType dtype) { return dtype == DType::F32 || dtype == DType::F64; }

bool any_value(Graph& graph, const std::function<bool(Value)>& holds);

// Nothing unless the value is constant, small, and can be computed without an error.
std::optional<Tensor> small_constant(Value value);

// Values that are not constant, and serve nothing but one user, directly or through each other.
struct Cone {
  std::vector<Value> members;  // Users before their operands.
  std::vector<Value> sources;  // What else they and the user take.
};
// `admits` is asked in that order about each value that qualifies.
Cone cone_under(Value user, const RewriteContext& context,
                const std::function<bool(Value)>& admits);

// A primitive that is blamed on the nodes of `like`, and then on the current ones. Where its type
// is not implied, it has the element type of `like`, and `shape` or else that of `like`.
Value make(Value like, Operation operation, const std::vector<Value>& operands,
           const std::optional<Shape>& shape = {});
// The same operation as `like`.
Value remake(Value like, const std::vector<Value>& operands,
             const std::optional<Shape>& shape = {});

Value make_number(Value like, double number);  // One element, of the type and rank of `like`.
inline Value make_unary(UnaryOp op, Value x) { return add_inferred(Unary{op}, {x}); }
inline Value make_compare(CompareOp op, Value a, Value b) {
  return add_inferred(Compare{op}, {a, b});
}
inline Value make_binary(BinaryOp op, Value a, Value b) { return add_inferred(Binary{op}, {a, b}); }
inline Value make_cast(Value x, DType dtype) { return add_inferred(Cast{}, {x}, {dtype}); }

// What a few views are of. They go to `chain`, as `replay` takes them.
Value under_views(Value value, std::vector<Value>* chain = nullptr);
// Applies to `x` the primitives of a chain through first operands, whose last one comes first.
// Views keep their shapes and take the type of `x`; element-wise steps do the opposite.
Value replay(const std::vector<Value>& chain, Value x);
// Whether it is a Reshape that only puts axes of size 1 in front.
bool adds_leading_axes(Value view);
// The scale or zero point that goes with quantised values once they have passed through `user`,
// which picks or moves elements.
std::optional<Value> follow(Value parameter, Value user);

// ---- Matmuls and convolutions

inline bool is_contraction(Value value) { return is_contraction(value.op()); }
bool has_compute_type(Graph& graph, ComputeType compute);
Axes summed_axes(Value contraction);  // Of its right operand. The first is the innermost depth.
// Its operation, with another compute type.
Operation with_compute_type(Value contraction, ComputeType compute);
// `x`, which is like the right operand but for size 1 on the summed axes, like the result.
Value along_result(Value x, Value contraction);

Axes axes_from(int first, Value x);  // Up to its last.
// The axes whose size is, or with `units` false is not, a plain 1.
Axes axes_where(const Shape& shape, bool units);
// For each axis of `merged`, the axes of `shape` that it is made of. Size-1 axes take no part.
std::optional<std::vector<Axes>> merged_axes(const Shape& shape, const Shape& merged);

// The shape that an element-wise operand takes when its user goes from shape `from` to `to`. It has
// one if it varies only along the leading or the trailing axes that those share.
std::optional<Shape> operand_shape_for(const Shape& operand, const Shape& from, const Shape& to);

// Whether it is a Broadcast, and not one that a run may find to stretch a dimension or not.
bool stretches_only_plain_ones(Value value);

// Both return `x` where it has the shape already.
Value reshaped(Value x, const Shape& shape);
Value stretched(Value x, const Shape& shape);

}  // namespace onnxc::opt
