// The steps that the functions of ir/builder.h share. Private to src/ir.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/builder.h"
#include "ir/graph.h"

namespace onnxc::inline ir::builder {

// The most elements that are computed while building.
inline constexpr int64_t kMaxFoldedElements = 64;

// Adds a primitive that gives a ranked tensor, or its value if that is known. Guards nothing.
Value emit(Graph& graph, Operation operation, const std::vector<Value>& operands,
           const TypeHint& hint = {});
// Those of the type's extents that are a bare symbol which nothing has bound yet.
std::vector<Binding> unbound_extents(const Graph& graph, const Type& type);
// A Constant if all of the elements are constants, else a DimsAsValue.
Value from_dims(Graph& graph, const Type& type, std::vector<Dim> elements);
// The elements of a small integer or bool result, if those of the operands are known.
std::optional<std::vector<Dim>> fold(const Operation& operation, std::span<const Value> operands,
                                     const Type& type);
// The integers that a float value casts to, if it is exact arithmetic on known dimensions.
std::optional<std::vector<Dim>> truncated_dims(Value value);
// Null unless `x` is a huge tensor that is expanded from small ones.
Value slice_before_expanding(Value x, const Slice& cut, const Shape& sizes);

// `require` of a condition that is false.
[[noreturn]] void fail(Graph& graph, Kind kind, std::string_view format,
                       const std::vector<MessagePart>& parts = {});
// The message of a guard with this condition.
Message write_message(const Graph& graph, Dim condition, std::string_view format,
                      const std::vector<MessagePart>& parts);

// ---- Checks

void check_rank(size_t rank);
// The resolved shape of an operand, which must be a ranked tensor.
Shape shape_of(Value x);
bool is_number(DType dtype);
void check_dtype(bool accepted, const Type& operand, std::string_view expected);
void check_same_dtype(const Type& a, const Type& b);
int checked_axis(Graph& graph, int axis, size_t rank);  // Counted from the start.
void require_extents(Graph& graph, const Shape& shape);

// ---- Bringing operands to the shapes that primitives ask for

// `x` with exactly this shape, resolved, which must have as many elements. A guarded equality does
// not change the types of the values that were there before it; this does.
Value retyped(Value x, const Shape& shape);
// Guards that `x` can be broadcast to `shape`.
void require_stretch(Value x, const Shape& shape);
// `x`, which can be broadcast to `shape`, as an element-wise operand.
Value stretched(Value x, const Shape& shape);
// The broadcast of two shapes. A guard's message begins with `format` and `parts`.
Shape broadcast_pair(Graph& graph, const Shape& a, const Shape& b, std::string_view format,
                     const std::vector<MessagePart>& parts);

// ---- Which arithmetic on dynamic sizes is followed as dimensions, which neither wrap nor
// round. What is not followed stays in the graph, and a run computes it as it does any tensor. What
// is followed gets a guard.

// Whether `dim` may stand for an integer of this type. ONNX leaves overflow undefined, but a hash
// relies on it: so not if a single input of 2^25 elements, or sizes of 32, make it overflow.
bool secure_integer(Graph& graph, Dim dim, DType dtype);

// Whether a float of this type holds `dim`. Rounding is defined, so only if it takes an input of
// over 2^38 elements to make it round.
bool secure_significand(Graph& graph, Dim dim, DType dtype);

}  // namespace onnxc::inline ir::builder
