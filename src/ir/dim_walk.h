// Finds, visits and rebuilds the dimensions in primitives, in time linear in their shared form.
#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "ir/primitive.h"

namespace onnxc::inline ir {

// Those of its operation, and then those of its type.
std::vector<Dim> dims_of(const Primitive& primitive);

// Visits each expression at most once in its lifetime, after its operands. Skips constants.
class DimWalker {
 public:
  void walk(Dim dim, const std::function<void(Dim, const DimParts&)>& visit);
  // The numbers of the symbols in `dim` that no earlier call has met.
  std::vector<int> new_symbols(Dim dim);

 private:
  std::unordered_set<const DimNode*> seen_;
};

// Rebuilds expressions with their symbols replaced. A symbol with no image stays as it is.
class DimSubstitution {
 public:
  // Call it before anything that mentions `symbol` is rebuilt.
  void replace(int symbol, Dim image) { symbol_images_[symbol] = image; }
  Dim operator()(Dim dim);

 private:
  Dim image_of(Dim dim) const { return dim.is_constant() ? dim : images_.at(dim.node()); }
  Dim rebuild(Dim dim, const DimParts& parts) const;

  DimWalker walker_;
  std::unordered_map<int, Dim> symbol_images_;
  std::unordered_map<const DimNode*, Dim> images_;
};

// Copies in which every dimension has gone through `map`.
Operation map_dims(Operation operation, const std::function<Dim(Dim)>& map);
Type map_dims(Type type, const std::function<Dim(Dim)>& map);

}  // namespace onnxc::inline ir
