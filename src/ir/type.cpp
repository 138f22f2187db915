#include "ir/type.h"

#include <algorithm>

#include "base/support/diagnostic.h"

namespace onnxc::inline ir {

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
  return to_string(type, [](const Shape& shape) { return to_string(shape); });
}

std::string to_string(const Type& type, const std::function<std::string(const Shape&)>& print) {
  std::string text;
  for (const Container container : type.containers) {
    text.append(keyword_of(container)).append("<");
    if (container == Container::Map) text.append(name_of(type.key)).append(",");
  }
  text += name_of(type.dtype);
  text += type.ranked ? print(type.shape) : type.bottom ? "[-]" : "[*]";
  return text.append(type.containers.size(), '>');
}

}  // namespace onnxc::inline ir
