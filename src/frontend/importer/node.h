// What the definition of an operator sees of one ONNX node: its operands, attributes and bodies.
//
//   Value softmax(Node& node) {
//     Value x = node.input(0, kFloats);
//     Axes axes = {node.axis("axis", -1, x.rank())};
//     Value e = exp(x - reduce_max(x, axes));
//     return e / reduce_sum(e, axes);
//   }
//
// A definition is written as if ranks and axes were known. If it asks for one that only a run will
// know, it is abandoned and the node becomes a deferred subgraph (frontend/importer/deferral.cpp).
// It may be called several times for one node, so it keeps no state. It reports an error by
// throwing Error; the caller adds the node and its operands.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor/dtype.h"
#include "frontend/importer/attributes.h"
#include "ir/formula.h"
#include "ir/library/operands.h"

namespace onnxc::frontend {

// The element types that an operand of an operator may have.
class TypeSet {
 public:
  // `description` goes on from "must hold".
  constexpr TypeSet(std::string_view description, std::initializer_list<DType> members)
      : description_(description) {
    for (const DType member : members) bits_ |= bit(member);
  }
  constexpr TypeSet(std::string_view description, TypeSet some, TypeSet others)
      : description_(description), bits_(some.bits_ | others.bits_) {}
  static constexpr TypeSet all() {
    TypeSet set("anything", {});
    set.bits_ = ~uint64_t{0};
    return set;
  }

  constexpr bool contains(DType dtype) const { return (bits_ & bit(dtype)) != 0; }
  constexpr std::string_view description() const { return description_; }

 private:
  static constexpr uint64_t bit(DType dtype) { return uint64_t{1} << static_cast<int>(dtype); }

  std::string_view description_;
  uint64_t bits_ = 0;
};

inline constexpr TypeSet kAnyType = TypeSet::all();
inline constexpr TypeSet kBools("bools", {DType::Bool});
inline constexpr TypeSet kStrings("strings", {DType::String});
inline constexpr TypeSet kIndices("i32 or i64", {DType::I32, DType::I64});
inline constexpr TypeSet kFloats("f16, bf16, f32 or f64",
                                 {DType::F16, DType::BF16, DType::F32, DType::F64});
inline constexpr TypeSet kTinyFloats("floats of up to 8 bits",
                                     {DType::F8E4M3FN, DType::F8E4M3FNUZ, DType::F8E5M2,
                                      DType::F8E5M2FNUZ, DType::F8E8M0, DType::F6E2M3,
                                      DType::F6E3M2, DType::F4E2M1});
inline constexpr TypeSet kAllFloats("floats", kFloats, kTinyFloats);
inline constexpr TypeSet kIntegers("integers of 8 to 64 bits",
                                   {DType::I8, DType::U8, DType::I16, DType::U16, DType::I32,
                                    DType::U32, DType::I64, DType::U64});
inline constexpr TypeSet kNumbers("floats of 16 to 64 bits or integers of 8 to 64 bits", kFloats,
                                  kIntegers);
inline constexpr TypeSet kNumbersAndBools("numbers or bools", kNumbers, kBools);

class Importer;
struct Site;

using Values = std::vector<Value>;

// As `checked_axis` for each, in order. None may come twice.
Axes checked_axes(std::span<const int64_t> axes, int rank);
Axes axis_range(int first, int end);

class Node : public AttributeReader {
 public:
  Node(Importer& importer, const Site& site);

  Graph& graph() const;
  int64_t opset() const;  // Of the operator's domain.
  int output_count() const;
  bool wants(int output) const;  // If not, the definition may give Value() for it, or nothing.

  // ---- Operands

  int input_count() const;  // Those that are left out by an empty name count too.
  bool has_input(int index) const;
  Value operand(int index) const;  // Of any type: it may be unranked, or a container.
  Values operands(int first = 0) const;
  Value input(int index, TypeSet types = kAnyType) const;  // A ranked tensor.
  Values inputs(TypeSet types = kAnyType) const;
  Value input_like(int index, Value other) const;  // Of the element type of `other`.
  // Prefer these two where they apply: with them an unranked operand does not defer the node.
  Value input_of_rank(int index, int rank, TypeSet types = kAnyType) const;
  Value scalar_input(int index, TypeSet types = kAnyType) const;  // One element, given rank 0.
  Value as_scalar(Value value) const;
  void expect_same_dtype(Value a, Value b) const;

  // ---- The elements of operands

  // If they depend on constants alone. This computes them.
  std::optional<Tensor> constant(int index) const;
  // A list of integers, such as a shape. Only its length has to be known before a run.
  Shape dims(int index) const;
  Shape extents(int index) const;               // The same, and none may be negative.
  Shape dims(int index, int64_t length) const;  // Prefer it where the length is certain.
  Dim dim_of(Value scalar) const;               // Of an integer or a bool.
  // A list that has to be known altogether.
  Integers axis_list(int index) const;
  // The same from attribute `name` before opset `since`, and from an operand after it. None if the
  // node has neither.
  std::optional<Integers> axis_list(std::string_view name, int index, int64_t since) const;

  // The dimensions of a tensor that must have rank N.
  template <size_t N>
  std::array<Dim, N> dims(Value x) const {
    expect_rank(x, N);
    std::array<Dim, N> result;
    for (size_t i = 0; i < N; ++i) result[i] = x.shape()[i];
    return result;
  }

  // ---- Axes in attributes

  int axis(std::string_view name, std::optional<int64_t> if_missing, int rank) const;
  // A place between axes, from 0 to `rank`.
  int boundary(std::string_view name, int64_t if_missing, int rank) const;

  // ---- Checks

  // As `require` of ir/builder.h. Parts may be dimensions, integers, shapes, values and text.
  template <class... Parts>
  void require(const Condition& condition, Kind kind, std::string_view format,
               const Parts&... parts) const {
    if (!condition.proved()) onnxc::require(graph(), condition, kind, format, {part(parts)...});
  }
  // For a Reshape of `x`: whether a guard may refuse that `given` is 0 and copies dimension `axis`.
  bool may_refuse_copy(Value x, int axis, Dim given) const;
  void expect_rank(Value x, int rank) const;
  void expect_rank_at_least(Value x, int rank) const;

  // Leaves the node to the run. This returns only while the types of the results are being found:
  // go on with any valid guess then. `ranks` says whether another guess would give the same ranks.
  enum class Ranks : uint8_t { Same, Unknown };
  void defer(std::string reason, Ranks ranks) const;

  // ---- Bodies

  // Defines the graph in attribute `name` in the current region. It sees the values around it.
  Values inline_body(std::string_view name, std::span<const Value> inputs) const;
  // The same for use inside `add_region`. None if the region fails, or the body has an error.
  std::optional<Values> try_body(std::string_view name, std::span<const Value> inputs) const;
  // Types that last from one definition of this node to the next, for
  // frontend/operators/shared/loop.h.
  std::vector<Type>& remembered_types() const;

 private:
  static MessagePart part(Dim dim) { return dim; }
  static MessagePart part(const Shape& shape) { return shape; }
  static MessagePart part(Value value) { return value.type(); }
  static MessagePart part(std::string_view text) { return std::string(text); }

  Value tensor_operand(int index, TypeSet types) const;
  std::optional<int64_t> list_length(int index) const;

  Importer& importer_;
  const Site& site_;
};

}  // namespace onnxc::frontend
