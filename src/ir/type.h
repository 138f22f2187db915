// The static type of a value in the primitive IR.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/tensor/runtime_value.h"
#include "ir/dim.h"

namespace onnxc::inline ir {

// How the IR's text spells the values of an enum, in their order.
template <class Enum>
inline constexpr std::nullptr_t kKeywords = nullptr;
#define ONNXC_KEYWORDS(Enum, ...) \
  template <>                     \
  inline constexpr std::string_view kKeywords<Enum>[] = {__VA_ARGS__}

template <class Enum>
  requires std::is_enum_v<Enum>
std::string_view keyword_of(Enum value) {
  return kKeywords<Enum>[static_cast<size_t>(value)];
}

ONNXC_KEYWORDS(Container, "sequence", "optional", "map");

// An extent that is not known. It stands in the types that are handed to the builder, which puts a
// fresh symbol in its place, and stays only in containers, whose items may differ in it.
inline constexpr int64_t kUnknownExtent = -1;

struct Type {
  DType dtype = DType::F32;
  Shape shape;
  bool ranked = true;  // If not, `shape` is empty.
  // Outermost first; none for a tensor. The fields above then describe the innermost items.
  std::vector<Container> containers;
  DType key = DType::I64;  // Of a map.
  // The bottom type: containers that are certain to hold no tensor, such as an empty sequence. The
  // type is unranked, and yet any other with its containers and its element type covers it.
  bool bottom = false;

  static Type unranked(DType dtype) { return {.dtype = dtype, .ranked = false}; }
  bool is_tensor() const { return containers.empty(); }
  bool is_ranked_tensor() const { return ranked && is_tensor(); }
  bool is_static() const;   // A ranked tensor whose dimensions are all constants.
  Extents extents() const;  // Of a static type.
  bool operator==(const Type&) const = default;
};

Shape to_shape(const Extents& extents);
std::string to_string(const Shape& shape);  // "[batch,3]"
// "f32[batch,3]", "f32[*]", "sequence<f32[?,3]>", and "sequence<f32[-]>" for the bottom type.
std::string to_string(const Type& type);
std::string to_string(const Type& type, const std::function<std::string(const Shape&)>& print);

}  // namespace onnxc::inline ir
