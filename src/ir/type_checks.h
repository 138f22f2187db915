// The checks that the rules of ir/type_rules.cpp are written in. Private to src/ir.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "base/support/text.h"
#include "ir/builder/emit.h"
#include "ir/type_rules.h"

namespace onnxc::inline ir {

// With neither `guarded` nor `verified`, dimensions are trusted.
struct TypeChecks {
  const Graph& graph;
  std::vector<ValueId> operands;
  const TypeHint& hint;
  Graph* guarded = nullptr;
  const Primitive* verified = nullptr;
  std::function<bool(Dim, Dim)> agree;

  static bool is_number(DType dtype) { return builder::is_number(dtype); }
  static bool is_real(DType dtype) { return is_number(dtype) || dtype == DType::Bool; }
  static bool is_bits(DType dtype) { return is_integer(dtype) || dtype == DType::Bool; }
  static bool is_scalar(const Type& type, DType dtype) { return type == Type{.dtype = dtype}; }

  int count() const { return static_cast<int>(operands.size()); }
  const Type& type_of(ValueId id) const { return graph.at(id).type; }
  const Type& type(int i) const { return type_of(operands[i]); }
  DType dtype(int i) const { return type(i).dtype; }
  int rank(int i) const { return static_cast<int>(type(i).shape.size()); }
  Shape shape(int i) const { return guarded ? graph.resolve(type(i).shape) : type(i).shape; }

  // ---- What only a bug breaks, or text written by hand

  static void needs(bool holds, std::string_view what) {
    if (!holds) throw InternalError(fmt::format("needs {}", what));
  }
  void takes_values(int number) const {
    if (count() != number) needs(false, count_of(number, "operand"));
  }
  template <class Part>
  static const Part& given(const std::optional<Part>& part) {
    needs(part.has_value(), std::is_enum_v<Part> ? "an element type" : "a shape");
    return *part;
  }
  const Type& declared() const {
    needs(verified != nullptr, "its type");
    return verified->type;
  }
  // Only the verifier looks at these two: the builder calls a rule before it broadcasts.
  void stretches(const Shape& from, const Shape& to) const {
    if (!verified) return;
    needs(from.size() == to.size(), "operands of its own rank");
    for (size_t axis = 0; axis < from.size(); ++axis)
      needs(from[axis] == 1 || agree(from[axis], to[axis]),
            "operands whose dimensions are its own or a plain 1");
  }
  void equals(Dim a, Dim b, std::string_view what) const { needs(!verified || agree(a, b), what); }

  // ---- What a model may break

  void takes(int number) const {
    takes_values(number);
    for (int i = 0; i < number; ++i) holds(i, type(i).is_ranked_tensor(), "a tensor of known rank");
  }
  void holds(int i, bool accepted, std::string_view expected) const {
    builder::check_dtype(accepted, type(i), expected);
  }
  [[noreturn]] void refuse(std::string_view format, const std::vector<MessagePart>& parts) const {
    if (guarded) builder::fail(*guarded, Kind::ShapeMismatch, format, parts);
    throw InternalError(to_string(builder::write_message(graph, -1, format, parts)));
  }
  // Conditions cost more than the rest of a rule, so they are stated only if this is true.
  bool checks_dims() const { return guarded != nullptr || verified != nullptr; }
  void require(const Condition& condition, std::string_view format,
               const std::vector<MessagePart>& parts) const {
    if (guarded) return ir::require(*guarded, condition, Kind::ShapeMismatch, format, parts);
    const auto differ = [&](const auto& pair) { return !agree(pair.first, pair.second); };
    if (condition.disproved() || std::ranges::any_of(condition.equalities, differ))
      refuse(format, parts);
  }
  Shape as_extents(Shape dims) const {
    if (guarded) builder::require_extents(*guarded, dims);
    return dims;
  }

  // ---- What several rules share

  static bool may_fit(Dim start, Dim size, Dim extent) {
    return !at_least(start, 0).disproved() && !at_most(start + size, extent).disproved();
  }

  // Throws if the element types or the containers differ.
  static void check_same_kind(const Type& a, const Type& b) { covering_type(a, b, 0); }

  // On each of the first `axes`, the first dimension of an operand that is not a plain 1.
  Shape spanned(int axes) const {
    Shape to(axes, 1);
    for (int i = 0; i < count(); ++i)
      for (int axis = 0; axis < std::min(axes, rank(i)); ++axis)
        if (to[axis] == 1) to[axis] = type(i).shape[axis];
    return to;
  }

  Type elementwise(DType result) const {
    Shape to = spanned(rank(0));
    for (int i = 0; i < count(); ++i) stretches(type(i).shape, to);
    return {result, std::move(to)};
  }

  // The hinted shape, which has the rank of the first operand.
  const Shape& resized(int operand_count) const {
    takes(operand_count);
    needs(std::ssize(given(hint.shape)) == rank(0), "its operand's rank");
    return *hint.shape;
  }

  // The first operand's shape, but for `size` along `axes`.
  Shape without(const Axes& axes, Dim size = 1) const {
    Shape to = shape(0);
    for (const int axis : axes) {
      needs(axis >= 0 && axis < rank(0), "axes within its rank");
      to[axis] = size;
    }
    return to;
  }

  void combines(Combiner combiner) const {
    needs(combiner != Combiner::Replace, "a combiner other than replace");
    const bool orders = combiner == Combiner::Min || combiner == Combiner::Max;
    holds(0, orders ? is_real(dtype(0)) : is_number(dtype(0)), "numbers");
  }

  // The data must be within reach from every position of `from`.
  void indexes(const Axes& follows, int first_index, const Shape& from) const {
    const Shape data = shape(0);
    needs(follows.size() == data.size(), "an entry in `follows` for each axis of the data");
    for (int i = first_index; i < count(); ++i) {
      holds(i, dtype(i) == DType::I32 || dtype(i) == DType::I64, "i32 or i64");
      stretches(type(i).shape, from);
    }
    for (int axis = 0; axis < rank(0); ++axis) {
      if (follows[axis] == kIndexed) continue;
      needs(follows[axis] >= 0 && follows[axis] < std::ssize(from), "to follow its own axes");
      if (const Dim reach = from[follows[axis]]; checks_dims() && reach != data[axis])
        require(at_most(reach, data[axis]),
                "cannot index {} with the shape {}\nalong axis {} that takes {} elements of {}",
                {type(0), from, Dim(axis), reach, data[axis]});
    }
  }

  // The first operand's batch and channels, and the hinted spatial axes.
  Shape slides(const Window& window) const {
    for (const int64_t axes : {std::ssize(window.sizes), std::ssize(window.strides),
                               std::ssize(window.dilations), std::ssize(window.before)}) {
      if (axes + 2 != rank(0)) refuse("a window over {} axes does not fit {}", {axes, type(0)});
    }
    check_distances(window.strides, "stride");
    check_distances(window.dilations, "dilation");
    Shape to = given(hint.shape);
    if (std::ssize(to) == rank(0)) to.erase(to.begin(), to.begin() + 2);
    needs(to.size() == window.sizes.size(), "a size for each axis of its window");
    as_extents(window.sizes);
    for (size_t axis = 0; checks_dims() && axis < to.size(); ++axis)
      require(at_least(to[axis], 0), "a window of {} does not fit in {}", {window.sizes, type(0)});
    as_extents(to);
    to.insert(to.begin(), {type(0).shape[0], type(0).shape[1]});
    return to;
  }

  static void check_distances(const std::vector<int64_t>& distances, std::string_view what) {
    for (const int64_t step : distances) {
      if (step < 1 || step > kMaxExtent)
        throw Error(Kind::InvalidAttribute,
                    fmt::format("a {} is {}, but must be from 1 to {}", what, step, kMaxExtent));
    }
  }

  // The type of the sums. The builder calls a rule before it widens the operands.
  DType contracts(ComputeType compute, bool has_grouped_bytes = false) const {
    const DType left = dtype(0);
    const DType right = dtype(1);
    const DType sums = hint.dtype.value_or(left);
    if (!verified) return sums;
    const bool bytes = (left == DType::U8 || left == DType::I8) &&
                       (right == DType::I8 || (has_grouped_bytes && right == DType::I16));
    const bool halves = left == DType::BF16 || left == DType::F16;
    const bool rounds =
        compute == ComputeType::Bf16 || compute == ComputeType::Tf32 || compute == ComputeType::F16;
    const bool narrow = sums == DType::I32 ? bytes || (left == DType::I16 && right == left)
                                           : sums == DType::F32 && halves && right == left;
    needs(narrow || (left == sums && right == left),
          "operands of its own type, or those of a dot product");
    needs(is_number(sums) && bit_width(sums) >= 32, "numbers of 32 or 64 bits");
    needs(!rounds || sums == DType::F32, "f32 sums of rounded products");
    needs(compute != ComputeType::Int8 || sums == DType::I32, "i32 sums of int8 products");
    return sums;
  }
};

Type apply_rule(TypeChecks checks, const Operation& operation);

}  // namespace onnxc::inline ir
