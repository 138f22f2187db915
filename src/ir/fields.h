// Visits the fields of any operation, for code that hashes, prints, parses or maps them.
//
// Nested structs are flattened, so a field is one of: bool, int, int64_t, an enum, std::string,
// Dim, Tensor, Body, Attributes, or a vector of int, int64_t, Dim or std::string.
#pragma once

#include <type_traits>
#include <variant>

#include "ir/primitive.h"

namespace onnxc::inline ir {

template <class Struct, class... Candidates>
inline constexpr bool kIsOneOf = (std::is_same_v<std::remove_const_t<Struct>, Candidates> || ...);

struct AnyMember {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

// A plain struct has as many members as it takes initialisers.
template <class Struct, class... Members>
constexpr size_t member_count() {
  if constexpr (requires { Struct{Members{}..., AnyMember{}}; }) {
    return member_count<Struct, Members..., AnyMember>();
  } else {
    return sizeof...(Members);
  }
}

// Calls `visit(field)` on each field of an Operation or of one of its alternatives, const or not,
// in the order of their declaration.
template <class Struct, class Visit>
void for_each_field(Struct& s, const Visit& visit) {
  const auto each = [&](auto&... members) { (for_each_field(members, visit), ...); };
  if constexpr (kIsOneOf<Struct, Operation>) {
    std::visit(each, s);
  } else if constexpr (!std::is_aggregate_v<Struct>) {
    visit(s);
  } else if constexpr (member_count<Struct>() == 1) {
    auto& [a] = s;
    each(a);
  } else if constexpr (member_count<Struct>() == 2) {
    auto& [a, b] = s;
    each(a, b);
  } else if constexpr (member_count<Struct>() == 3) {
    auto& [a, b, c] = s;
    each(a, b, c);
  } else if constexpr (!std::is_empty_v<Struct>) {
    auto& [a, b, c, d] = s;
    each(a, b, c, d);
  }
}

}  // namespace onnxc::inline ir
