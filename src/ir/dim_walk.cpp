#include "ir/dim_walk.h"

#include <algorithm>

#include "ir/fields.h"

namespace onnxc::inline ir {
namespace {

template <class MaybeConstOperation, class Visit>
void for_each_dim(MaybeConstOperation& operation, const Visit& visit) {
  for_each_field(operation, [&]<class Field>(Field& field) {
    if constexpr (kIsOneOf<Field, Dim>) {
      visit(field);
    } else if constexpr (kIsOneOf<Field, Shape>) {
      for (auto& dim : field) visit(dim);
    }
  });
}

}  // namespace

std::vector<Dim> dims_of(const Primitive& primitive) {
  std::vector<Dim> dims;
  for_each_dim(primitive.operation, [&](Dim dim) { dims.push_back(dim); });
  dims.insert(dims.end(), primitive.type.shape.begin(), primitive.type.shape.end());
  return dims;
}

void DimWalker::walk(Dim dim, const std::function<void(Dim, const DimParts&)>& visit) {
  if (dim.is_constant() || seen_.contains(dim.node())) return;
  const auto is_new = [this](Dim part) { return seen_.insert(part.node()).second; };
  for (const Dim part : subexpressions(dim, is_new)) visit(part, part.parts());
}

std::vector<int> DimWalker::new_symbols(Dim dim) {
  std::vector<int> symbols;
  walk(dim, [&](Dim, const DimParts& parts) {
    if (parts.op == DimParts::Op::Symbol) symbols.push_back(static_cast<int>(parts.value));
  });
  return symbols;
}

Dim DimSubstitution::operator()(Dim dim) {
  walker_.walk(dim, [&](Dim part, const DimParts& parts) {
    images_.emplace(part.node(), rebuild(part, parts));
  });
  return image_of(dim);
}

Dim DimSubstitution::rebuild(Dim dim, const DimParts& parts) const {
  if (parts.op == DimParts::Op::Symbol) {
    const auto found = symbol_images_.find(static_cast<int>(parts.value));
    return found == symbol_images_.end() ? dim : found->second;
  }
  const std::vector<Dim>& operands = parts.operands;
  if (std::ranges::all_of(operands, [&](Dim d) { return image_of(d) == d; })) return dim;
  Dim result = image_of(operands.front());
  for (size_t i = 1; i < operands.size(); ++i)
    result = combine(parts.op, result, image_of(operands[i]));
  return result;
}

Operation map_dims(Operation operation, const std::function<Dim(Dim)>& map) {
  for_each_dim(operation, [&](Dim& dim) { dim = map(dim); });
  return operation;
}

Type map_dims(Type type, const std::function<Dim(Dim)>& map) {
  for (Dim& dim : type.shape) dim = map(dim);
  return type;
}

}  // namespace onnxc::inline ir
