// The primitives that every ONNX operator is made of, and what each one computes.
//
// A primitive is one value. Axes are never negative. Unless it says otherwise, a primitive takes
// ranked tensors, and its own `type` gives the shape of its result.
//
// To add one, write its struct and its row in ONNXC_PRIMITIVES here, its rule in ir/type_rules.cpp
// and its case in ir/evaluator/compute.cpp. Its fields print and parse by themselves (ir/fields.h).
#pragma once

#include <cstdint>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/support/diagnostic.h"
#include "base/tensor/rows.h"
#include "ir/type.h"

namespace onnxc::inline ir {

using ValueId = int32_t;
using RegionId = int32_t;
using Axes = std::vector<int>;

// ---- Sources

// A parameter of its region, of any type.
struct Input {
  std::string name;
};
struct Constant {
  Tensor tensor;
};
// i64[n]: 0, 1, ..., n - 1.
struct Iota {};
// A small integer or bool tensor of static shape whose elements are dimensions.
struct DimsAsValue {
  std::vector<Dim> elements;
};
// Its operand, an i64 scalar, unchanged. It exists to bind a symbol to that value.
struct ValueAsDim {};

// ---- Element-wise. Operands have the result's rank; each dimension is the result's, or a plain 1.
// Floats under 32 bits compute in f32, and need not round between primitives, except in a Cast.

enum class UnaryOp : uint8_t {
  Negate,
  Abs,
  Sign,
  Not,  // Not is logical on bools and bitwise on integers.
  Floor,
  Ceil,
  Round,  // Round takes halves to even. From here on, floats only.
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sigmoid,
  Tanh,
  Erf,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Asinh,
  Acosh,
  Atanh,
};
ONNXC_KEYWORDS(UnaryOp, "negate", "abs", "sign", "not", "floor", "ceil", "round", "sqrt", "exp",
               "expm1", "log", "log1p", "sigmoid", "tanh", "erf", "sin", "cos", "tan", "asin",
               "acos", "atan", "sinh", "cosh", "asinh", "acosh", "atanh");
static_assert(std::size(kKeywords<UnaryOp>) == static_cast<size_t>(UnaryOp::Atanh) + 1);
struct Unary {
  UnaryOp op;
};

// Both operands have the result's element type. Integers wrap.
enum class BinaryOp : uint8_t {
  Add,
  Subtract,
  Multiply,
  Divide,     // Integers cut towards zero. Dividing an integer by zero gives zero.
  Remainder,  // Has the dividend's sign, like C's fmod and %. Of an integer by zero, zero.
  Power,      // Exact on integers; a negative exponent gives 0 unless the base is 1 or -1.
  Min,
  Max,  // NaN in either operand gives NaN. On bools, And and Or.
  And,
  Or,
  Xor,
  // A count below 0 or not below the width shifts every bit out. Signed types keep their sign on
  // the way right.
  ShiftLeft,
  ShiftRight,
};
ONNXC_KEYWORDS(BinaryOp, "add", "subtract", "multiply", "divide", "remainder", "power", "min",
               "max", "and", "or", "xor", "shift_left", "shift_right");
static_assert(std::size(kKeywords<BinaryOp>) == static_cast<size_t>(BinaryOp::ShiftRight) + 1);
struct Binary {
  BinaryOp op;
};

// Gives bool. With NaN only NotEqual holds. Equal and NotEqual take strings too.
enum class CompareOp : uint8_t { Equal, NotEqual, Less, LessOrEqual };
ONNXC_KEYWORDS(CompareOp, "equal", "not_equal", "less", "less_or_equal");
struct Compare {
  CompareOp op;
};
// (condition, if true, if false), of any element type.
struct Select {};
// Converts as base/tensor/rows.h says, and to and from strings as ONNX's Cast does.
struct Cast {
  Narrowing narrowing;
};
ONNXC_KEYWORDS(Narrowing::Round, "up", "down", "nearest");
// The same bits as another type of the same width.
struct Bitcast {};

// Linear quantisation. The zero point and the scale are per tensor, per axis or per block by their
// shapes: blocks get an axis of their own, as in q[n,k/32,32] with scale[n,k/32,1]. The scale may
// be left out.
//
// (x, zero point, scale), all f32 or all f64: x / scale + zero point. The result is an integer of
// up to 16 bits, for which the quotient is rounded and the sum clamped, or a float of up to 8 bits.
struct Quantize {
  bool saturate = true;  // As in a Cast to such a float.
};
// (q, zero point, scale): (q - zero point) * scale. The last two have the result's type: f32 or
// i32.
struct Dequantize {};

// ---- Views, of any element type

struct Reshape {};
// Axis i of the result is axis order[i] of the operand.
struct Transpose {
  Axes order;
};
// Keeps the rank. Each dimension of the operand is, at run time, the result's or 1.
struct Broadcast {};
// result[i...] = operand[starts + i * steps...], all within the operand. Steps may be negative.
struct Slice {
  Shape starts;
  Shape steps;
};
// (operand, scalar): the operand at offset `before` in a result that the scalar fills. Only grows.
struct Pad {
  Shape before;
};
struct Concat {
  int axis;
};

// ---- Indexing

// In `follows`: this axis of the data takes its position from the next index operand.
inline constexpr int kIndexed = -1;

// (data, indices...): the position along axis a of the data is that along axis follows[a] of the
// result, which is no longer than it, or else an element of an index operand. Index operands are
// i32 or i64 and shaped like element-wise operands. An index counts from the end if negative, and
// one out of range is Kind::IndexOutOfRange.
//
//   table[v,d], ids[n,1], follows [kIndexed, 1]   ->   result[n,d]
struct Gather {
  Axes follows;
};

enum class Combiner : uint8_t { Replace, Add, Multiply, Min, Max };
ONNXC_KEYWORDS(Combiner, "replace", "add", "multiply", "min", "max");

// (data, updates, indices...): the data, with each update combined, in row-major order, into the
// place from which a Gather of the updates' shape would read it.
struct Scatter {
  Axes follows;
  Combiner combiner;
};

// ---- Reductions. The combiner is never Replace, and acts as the BinaryOp of its name. Over
// nothing they give its identity: 0, 1, or the type's extreme (an infinity where it has one).

// Reduced axes stay, with size 1. `axes` is sorted.
struct Reduce {
  Combiner combiner;
  Axes axes;
};
// The i64 position of the first or last extreme along an axis, which stays with size 1.
// NaN is more extreme than any number.
struct ArgReduce {
  Combiner combiner;  // Min or Max.
  int axis;
  bool last;
};
// Running totals along an axis, each including its own element.
struct Scan {
  Combiner combiner;
  int axis;
};

// Over the axes after the first two: result position p reads the operand at
// p * strides + tap * dilations - before, for each tap below `sizes`. `before` may be negative.
// Positions outside the operand, on either side, are skipped.
struct Window {
  Shape sizes;
  std::vector<int64_t> strides;
  std::vector<int64_t> dilations;
  Shape before;
  bool operator==(const Window&) const = default;
};
struct WindowReduce {
  Combiner combiner;
  Window window;
};

// ---- Contractions. The result is f32, f64, or an integer of 32 or 64 bits, and so are the
// operands. Or they suit a dot product: i16 by i16, or bytes by i8, into i32; or bf16 by bf16 or
// f16 by f16 into f32. Then the inner dimension, or a group's channels, fills whole 32-bit words.

// How precisely a contraction multiplies. Its sums have the type of its result.
enum class ComputeType : uint8_t {
  Full,        // The operands as they are.
  AllowInt8,   // Likewise, but the model lets a pass choose Int8Blocks.
  Int8Blocks,  // An f32 MatMul first quantises `a` to i8, with a scale for each kInt8Block along k.
  Bf16,        // Both operands are first rounded to bf16.
  Int8,        // The operands are known to be 8-bit values, or such values less their zero point.
  Tf32,        // Both operands are first rounded to 10 bits of mantissa, halves away from zero.
  F16,         // Both operands are first rounded to f16.
  Int8Rows,    // An f32 MatMul first rounds each row of `a`, and each column of `b`, to bytes.
  Int7Rows,    // Likewise, but `b` to 7 bits.
};
ONNXC_KEYWORDS(ComputeType, "full", "allow_int8", "int8_blocks", "bf16", "int8", "tf32", "f16",
               "int8_rows", "int7_rows");
inline constexpr int64_t kInt8Block = 32;

// (a[batch..., m, k], b[batch..., k, n]) of one rank. Batch dimensions are the result's or a
// plain 1.
struct MatMul {
  ComputeType compute = ComputeType::Full;
};
// (x[n, c, spatial...], w[m, c / groups, window.sizes...]) gives [n, m, spatial...]. With narrow
// groups of bytes, a third operand may give the byte that the padding reads.
struct Convolution {
  Window window;
  int64_t groups;
  ComputeType compute = ComputeType::Full;
};

// ---- Control. A region may use any value that its enclosing regions define before it.

// A region, as the field of an operation. It converts to and from its id.
struct Body {
  Body(RegionId region = 0) : id(region) {}  // NOLINT(google-explicit-constructor)
  operator RegionId() const { return id; }   // NOLINT(google-explicit-constructor)
  RegionId id;
};

// Text with dimensions in it: texts[0], values[0], texts[1], ..., one more text than values.
struct Message {
  std::vector<std::string> texts = {""};
  std::vector<Dim> values;
};
std::string to_string(const Message& message);  // With dimensions by name.

// Fails the run where `condition` is negative. It has no operands and no value, and is checked as
// soon as its region has begun and its symbols are bound: types may rely on it from that point.
struct Guard {
  Dim condition;
  Kind kind;
  Message message;
};

// If, Loop, LibraryCall and Deferred give several values, of any type. Their own type means
// nothing.

// One of the values of its operand. All of them follow it directly, in order; unused ones may be
// gone.
struct Result {
  int index;
};
// (bool scalar): the results of one region or the other.
struct If {
  Body then_region;
  Body else_region;
};
// (i64 scalar iteration limit, bool scalar go on, carried...) gives (carried..., stacked...).
// The body takes (i64 scalar iteration, carried...) and gives (go on, carried..., to be
// stacked...). With no iterations, a stacked result has the shape of its type, with 0 for what is
// not known outside.
struct Loop {
  Body body;
};

// ---- Wholes

using Attributes = std::vector<std::pair<std::string, Tensor>>;

// A kernel of src/ir/library, on operands of any type.
struct LibraryCall {
  std::string name;
  Attributes attributes;
  bool pure = true;  // If not, it is never folded or merged with its like: random numbers.
};
// ONNX nodes that can be defined only once a run knows the ranks and axes of their operands.
struct Deferred {
  std::string model;   // A ModelProto whose inputs are the operands.
  std::string reason;  // For `inspect`.
};

enum class CompositeKind : uint8_t {
  Softmax,    // (x)
  LayerNorm,  // (x, epsilon, perhaps a scale): (x - mean) / sqrt(variance + epsilon) * scale
  RmsNorm,    // (x, epsilon): x / sqrt(mean(x * x) + epsilon)
  Gelu,       // (x), by erf
  Swish,      // (x)
  HardSwish,  // (x)
  LeakyRelu,  // (x, slope)
  Attention,  // (q, k, v, masks and biases...): matmul(f(matmul(q, k)), v), with f along rows
};
ONNXC_KEYWORDS(CompositeKind, "softmax", "layer_norm", "rms_norm", "gelu", "swish", "hard_swish",
               "leaky_relu", "attention");
// A well-known function, kept whole. Its body defines it: that takes the operands, may use
// constants of the enclosing regions, and gives one result, of the composite's type.
struct Composite {
  CompositeKind kind;
  Axes axes;  // Those that it reduces.
  Body body;
};

// ---- The list of primitives

// What may be assumed of a primitive that is not known by name.
enum class Category : uint8_t {
  Source,
  Elementwise,
  View,      // Needs no copy.
  Movement,  // Copies elements to other places.
  Reduction,
  Contraction,
  Tuple,  // Its values are reached through Results.
  Other,
};

// ROW(struct, keyword, category)
#define ONNXC_PRIMITIVES(ROW)                   \
  ROW(Input, "input", Source)                   \
  ROW(Constant, "constant", Source)             \
  ROW(Iota, "iota", Source)                     \
  ROW(DimsAsValue, "dims_as_value", Source)     \
  ROW(ValueAsDim, "value_as_dim", Source)       \
  ROW(Unary, "unary", Elementwise)              \
  ROW(Binary, "binary", Elementwise)            \
  ROW(Compare, "compare", Elementwise)          \
  ROW(Select, "select", Elementwise)            \
  ROW(Cast, "cast", Elementwise)                \
  ROW(Bitcast, "bitcast", Elementwise)          \
  ROW(Quantize, "quantize", Elementwise)        \
  ROW(Dequantize, "dequantize", Elementwise)    \
  ROW(Reshape, "reshape", View)                 \
  ROW(Transpose, "transpose", View)             \
  ROW(Broadcast, "broadcast", View)             \
  ROW(Slice, "slice", View)                     \
  ROW(Pad, "pad", Movement)                     \
  ROW(Concat, "concat", Movement)               \
  ROW(Gather, "gather", Movement)               \
  ROW(Scatter, "scatter", Movement)             \
  ROW(Reduce, "reduce", Reduction)              \
  ROW(ArgReduce, "arg_reduce", Reduction)       \
  ROW(Scan, "scan", Reduction)                  \
  ROW(WindowReduce, "window_reduce", Reduction) \
  ROW(MatMul, "matmul", Contraction)            \
  ROW(Convolution, "convolution", Contraction)  \
  ROW(Guard, "guard", Other)                    \
  ROW(Result, "result", Other)                  \
  ROW(If, "if", Tuple)                          \
  ROW(Loop, "loop", Tuple)                      \
  ROW(LibraryCall, "library_call", Tuple)       \
  ROW(Deferred, "deferred", Tuple)              \
  ROW(Composite, "composite", Other)

template <class Placeholder, class... Structs>
using VariantOf = std::variant<Structs...>;
#define ONNXC_STRUCT(name, keyword, category) , name
#define ONNXC_ENUMERATOR(name, keyword, category) name,
#define ONNXC_KEYWORD(name, keyword, category) keyword,
#define ONNXC_CATEGORY(name, keyword, category) Category::category,
using OperationVariant = VariantOf<void ONNXC_PRIMITIVES(ONNXC_STRUCT)>;
enum class Op : uint8_t { ONNXC_PRIMITIVES(ONNXC_ENUMERATOR) };
ONNXC_KEYWORDS(Op, ONNXC_PRIMITIVES(ONNXC_KEYWORD));
inline constexpr Category kCategories[] = {ONNXC_PRIMITIVES(ONNXC_CATEGORY)};

// Its special members are out of line: instantiating them takes a second in each source file.
struct Operation : OperationVariant {
  using OperationVariant::OperationVariant;
  Operation();
  Operation(const Operation& other);
  Operation(Operation&& other) noexcept;
  Operation& operator=(const Operation& other);
  Operation& operator=(Operation&& other) noexcept;
  ~Operation();
};

inline Op op_of(const Operation& operation) { return static_cast<Op>(operation.index()); }
inline std::string_view name_of(Op op) { return keyword_of(op); }
inline Category category_of(Op op) { return kCategories[static_cast<size_t>(op)]; }
inline bool is_elementwise(Op op) { return category_of(op) == Category::Elementwise; }
inline bool is_view(Op op) { return category_of(op) == Category::View; }
inline bool is_contraction(Op op) { return category_of(op) == Category::Contraction; }
inline bool gives_tuple(Op op) { return category_of(op) == Category::Tuple; }

// Unary, Binary and Compare go by the keyword of their `op` field.
std::string_view keyword_of(const Operation& operation);
inline bool is_named_by_its_field(Op op) { return op >= Op::Unary && op <= Op::Compare; }
ComputeType compute_type(const Operation& operation);  // Full, unless it is a contraction.
BinaryOp binary_op(Combiner combiner);

// ---- A primitive in a graph

// Whether a value follows from constants alone: from no input, symbol, region or impure call.
enum class Constness : uint8_t {
  Variable,
  ThroughLibraryCall,  // Computed while compiling only where an operator's definition needs it.
  Constant,
};

// In Binding::axis: the symbol takes the value of the scalar, not an extent.
inline constexpr int kScalarValue = -1;

// Once an Input, a Result or a ValueAsDim has its value, a symbol gets one from it.
struct Binding {
  int symbol;
  int axis;
};

struct Primitive {
  Operation operation;
  std::vector<ValueId> operands;
  Type type;
  std::vector<Binding> bindings;
  std::vector<int32_t> origins;  // Indices into Graph::nodes(); the first is the one to blame.
  RegionId region = 0;
  Constness constness = Constness::Variable;

  Op op() const { return op_of(operation); }
};

// ---- Where a window reads outside its operand. Axes count among the spatial ones.

bool stays_inside(const Window& window, const Shape& operand, const Shape& result, size_t axis);

// The shape of the operand with the window's padding around it, at offset `before`. Changes the
// window to read that one, which it never leaves.
Shape absorb_padding(Window& window, const Shape& operand, const Shape& result, Shape& before);

}  // namespace onnxc::inline ir
