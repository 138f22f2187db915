#include "ir/type.h"

#include <algorithm>

#include "base/support/diagnostic.h"

namespace onnxc::inline ir {
namespace {

std::string opening_of(Container container, DType key) {
  switch (container) {
    case Container::Sequence:
      return "sequence<";
    case Container::Optional:
      return "optional<";
    case Container::Map:
      return "map<" + std::string(name_of(key)) + ",";
  }
  ONNXC_UNREACHABLE();
}

}  // namespace

bool Type::is_static() const {
  return is_ranked_tensor() && std::all_of(shape.begin(), shape.end(), [](Dim dim) {
           return dim.is_constant() && dim != kUnknownExtent;
         });
}

Extents Type::extents() const {
  ONNXC_CHECK(is_static());
  Extents extents;
  extents.reserve(shape.size());
  for (const Dim dim : shape) extents.push_back(dim.constant());
  return extents;
}

Shape to_shape(const Extents& extents) { return {extents.begin(), extents.end()}; }

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Dim dim : shape) {
    if (!text.empty()) text += ',';
    text += dim == kUnknownExtent ? "?" : to_string(dim);
  }
  return "[" + text + "]";
}

std::string to_string(const Type& type) {
  std::string text;
  for (const Container container : type.containers) text += opening_of(container, type.key);
  text += name_of(type.dtype);
  text += type.ranked ? to_string(type.shape) : type.bottom ? "[-]" : "[*]";
  return text.append(type.containers.size(), '>');
}

}  // namespace onnxc::inline ir
