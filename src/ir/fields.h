// The fields of each operation, listed once, for code that hashes, prints, parses or maps them.
//
// Nested structs are flattened, so a field is one of: bool, int, int64_t, an enum, std::string,
// Dim, Tensor, Attributes, or a vector of int, int64_t, Dim or std::string.
#pragma once

#include <string_view>
#include <type_traits>
#include <variant>

#include "ir/primitive.h"

namespace onnxc::inline ir {

template <class Struct, class... Candidates>
inline constexpr bool kIsOneOf = (std::is_same_v<std::remove_const_t<Struct>, Candidates> || ...);

// Calls `visit(name, field)` on each field of an Operation or of one of its alternatives, const or
// not, in the order of their declaration.
template <class Struct, class Visit>
void for_each_field(Struct& s, Visit&& visit) {
  using namespace std::string_view_literals;
  if constexpr (kIsOneOf<Struct, Operation>) {
    std::visit([&](auto& alternative) { for_each_field(alternative, visit); }, s);
  } else if constexpr (kIsOneOf<Struct, Input>) {
    visit("name"sv, s.name);
  } else if constexpr (kIsOneOf<Struct, Constant>) {
    visit("tensor"sv, s.tensor);
  } else if constexpr (kIsOneOf<Struct, DimsAsValue>) {
    visit("elements"sv, s.elements);
  } else if constexpr (kIsOneOf<Struct, Unary, Binary, Compare>) {
    visit("op"sv, s.op);
  } else if constexpr (kIsOneOf<Struct, Cast>) {
    visit("saturate"sv, s.narrowing.saturate);
    visit("exponent"sv, s.narrowing.exponent);
  } else if constexpr (kIsOneOf<Struct, MatMul>) {
    visit("may_round"sv, s.may_round);
  } else if constexpr (kIsOneOf<Struct, Transpose>) {
    visit("order"sv, s.order);
  } else if constexpr (kIsOneOf<Struct, Slice>) {
    visit("starts"sv, s.starts);
    visit("steps"sv, s.steps);
  } else if constexpr (kIsOneOf<Struct, Pad>) {
    visit("before"sv, s.before);
  } else if constexpr (kIsOneOf<Struct, Concat>) {
    visit("axis"sv, s.axis);
  } else if constexpr (kIsOneOf<Struct, Gather>) {
    visit("follows"sv, s.follows);
  } else if constexpr (kIsOneOf<Struct, Scatter>) {
    visit("follows"sv, s.follows);
    visit("combiner"sv, s.combiner);
  } else if constexpr (kIsOneOf<Struct, Reduce>) {
    visit("combiner"sv, s.combiner);
    visit("axes"sv, s.axes);
  } else if constexpr (kIsOneOf<Struct, ArgReduce>) {
    visit("combiner"sv, s.combiner);
    visit("axis"sv, s.axis);
    visit("last"sv, s.last);
  } else if constexpr (kIsOneOf<Struct, Scan>) {
    visit("combiner"sv, s.combiner);
    visit("axis"sv, s.axis);
  } else if constexpr (kIsOneOf<Struct, Window>) {
    visit("sizes"sv, s.sizes);
    visit("strides"sv, s.strides);
    visit("dilations"sv, s.dilations);
    visit("before"sv, s.before);
  } else if constexpr (kIsOneOf<Struct, WindowReduce>) {
    visit("combiner"sv, s.combiner);
    for_each_field(s.window, visit);
  } else if constexpr (kIsOneOf<Struct, Convolution>) {
    for_each_field(s.window, visit);
    visit("groups"sv, s.groups);
  } else if constexpr (kIsOneOf<Struct, Guard>) {
    visit("condition"sv, s.condition);
    visit("kind"sv, s.kind);
    visit("texts"sv, s.message.texts);
    visit("values"sv, s.message.values);
  } else if constexpr (kIsOneOf<Struct, Result>) {
    visit("index"sv, s.index);
  } else if constexpr (kIsOneOf<Struct, If>) {
    visit("then"sv, s.then_region);
    visit("else"sv, s.else_region);
  } else if constexpr (kIsOneOf<Struct, Loop>) {
    visit("body"sv, s.body);
  } else if constexpr (kIsOneOf<Struct, LibraryCall>) {
    visit("name"sv, s.name);
    visit("attributes"sv, s.attributes);
    visit("pure"sv, s.pure);
  } else if constexpr (kIsOneOf<Struct, Deferred>) {
    visit("model"sv, s.model);
    visit("reason"sv, s.reason);
  } else {
    static_assert(std::is_empty_v<Struct>, "list the fields of a new operation here");
  }
}

}  // namespace onnxc::inline ir
