// Builds primitives. Each function checks its operands, infers the type, and guards what it cannot
// prove. An error that is certain throws Error; the caller adds the node.
//
// Functions return an operand where there is nothing to do, and compute at once on small integer
// and bool tensors whose elements are known as dimensions, so that Shape, Gather, Concat and the
// arithmetic between them leave no work for a run. Axes may count from the end.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "ir/type_rules.h"

namespace onnxc::inline ir {

// Any primitive that gives a tensor, by its type rule. The operands of an element-wise one are
// broadcast. The functions below are for those that take more care, or are used often.
Value build(Graph& graph, const Operation& operation, std::vector<Value> operands,
            const TypeHint& hint = {});

// ---- Guards

// What may stand for a `{}` in a guard's message. Dimensions print with their run-time values.
using MessagePart = std::variant<Dim, Shape, Type, std::string>;

// Passes if proved, throws if disproved, and otherwise leaves a guard and merges its equalities.
// A message never delays its guard: dimensions that are bound later print by name.
// Inside an If or a Loop a disproved condition leaves a guard too, and then throws RegionFails.
void require(Graph& graph, const Condition& condition, Kind kind, std::string_view format,
             const std::vector<MessagePart>& parts = {});

// The current region is certain to fail if it runs, and holds a guard that says so. Whoever builds
// the region catches this inside `add_region`, and returns no results.
struct RegionFails {};

// ---- Sources

// Binds a new symbol for each kUnknownExtent, and each bare symbol that nothing has bound yet.
Value input(Graph& graph, std::string name, Type type);
Value constant(Graph& graph, Tensor tensor);
Value scalar(Graph& graph, DType dtype, double number);
Value scalar_like(Value value, double number);  // Of the value's element type.
Value full(Value scalar, const Shape& shape);   // A broadcast of a one-element tensor.
Value iota(Graph& graph, Dim count);
Value iota(Graph& graph, const Shape& shape, int axis);  // Positions along `axis`; 1 on the others.
Value dim_value(Graph& graph, Dim dim);                  // An i64 scalar.
Value dims_value(Graph& graph, const Shape& dims);       // i64[rank]

// The elements of a small integer or bool tensor, if they are known without running.
std::optional<std::vector<Dim>> known_dims(Value value);
// The elements of an integer tensor of static shape; unknown ones become new symbols.
std::vector<Dim> as_dims(Value value);
// The one number that every element of a constant, or of a view of one, equals.
std::optional<double> uniform_number(Value value);

// ---- Element-wise, with NumPy's broadcasting

Shape broadcast_shapes(Graph& graph, std::span<const Shape> shapes);
Value unary(UnaryOp op, Value x);
Value binary(BinaryOp op, Value a, Value b);
Value compare(CompareOp op, Value a, Value b);
Value select(Value condition, Value if_true, Value if_false);
Value cast(Value x, DType dtype, Narrowing narrowing = {});
Value bitcast(Value x, DType dtype);
// Both leave out a null `scale`.
Value quantize(Value x, Value zero_point, Value scale, DType dtype, bool saturate = true);
Value dequantize(Value q, Value zero_point, Value scale = {});

// ---- Views

Value reshape(Value x, const Shape& shape);
Value transpose(Value x, const Axes& order);
Value broadcast_to(Value x, const Shape& shape);  // May add leading axes.
// The caller vouches that every position lies within `x`.
Value slice(Value x, const Shape& starts, const Shape& steps, const Shape& sizes);
Value slice(Value x, int axis, Dim start, Dim size, Dim step = 1);
Value pad(Value x, Value fill, const Shape& before, const Shape& after);  // Negative amounts crop.
Value concat(std::span<const Value> parts, int axis);
Value unsqueeze(Value x, const Axes& axes);  // Axes of the result.
Value squeeze(Value x, const Axes& axes);

// ---- Indexing

// Index operands broadcast to `shape`, or to the updates' shape.
Value gather(Value data, const Axes& follows, std::span<const Value> indices, const Shape& shape);
Value scatter(Value data, const Axes& follows, std::span<const Value> indices, Value updates,
              Combiner combiner);
Value take(Value data, Value indices, int axis);  // ONNX's Gather.

// ---- Reductions and contractions

Value reduce(Combiner combiner, Value x, const Axes& axes);  // Keeps the axes, with size 1.
Value arg_reduce(Combiner combiner, Value x, int axis, bool last);
Value scan(Combiner combiner, Value x, int axis);
Value window_reduce(Combiner combiner, Value x, const Window& window, const Shape& result_spatial);
// NumPy's matmul. This and `convolution` compute narrow types in f32 or i32, and cast back.
Value matmul(Value a, Value b, ComputeType compute = ComputeType::Full);
Value convolution(Value x, Value weights, const Window& window, int64_t groups,
                  const Shape& result_spatial, ComputeType compute = ComputeType::Full);

// ---- Control and wholes. Each kUnknownExtent of a tensor result becomes a new symbol.

// A result keeps the dimensions that both branches agree on, and is unranked if their ranks differ.
// A branch with no results is one that fails.
std::vector<Value> if_else(Value condition, RegionId then_region, RegionId else_region);
// Each of the body's carried inputs must have a type that covers its first and its next value.
// A body with no results is one that fails; the loop then gives only the carried values.
std::vector<Value> while_loop(Value max_iterations, Value condition, std::span<const Value> carried,
                              RegionId body);
// The most exact type that covers both; `inner` is forgotten where it mentions a symbol from
// `first_inner_symbol` on. Throws if the element types or the containers differ.
Type covering_type(const Type& outer, const Type& inner, int first_inner_symbol);
std::vector<Value> library_call(Graph& graph, LibraryCall call, std::span<const Value> operands,
                                std::span<const Type> result_types);
std::vector<Value> deferred(Graph& graph, Deferred subgraph, std::span<const Value> operands,
                            std::span<const Type> result_types);

}  // namespace onnxc::inline ir
