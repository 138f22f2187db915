#include "ir/dim/equalities.h"

#include "ir/dim/node.h"

namespace onnxc::inline ir::dims {
namespace {

// Wherever the atom has a value, the other side must have one too, and be no harder to reason on.
bool can_replace(Dim atom, Dim other) {
  return is_atom(atom) && other.newest_symbol() <= atom.newest_symbol() &&
         (is_wild(atom) || !is_wild(other)) && !mentions(other, atom);
}

}  // namespace

Dim Equalities::resolve(Dim dim) const {
  if (dim.is_constant() || replacements_.empty()) return dim;
  const auto known = [this](Dim part) -> std::optional<Dim> {
    for (const auto* map : {&replacements_, &std::as_const(resolved_)}) {
      if (const auto entry = map->find(part); entry != map->end()) return entry->second;
    }
    return std::nullopt;
  };
  if (const std::optional<Dim> answer = known(dim)) return *answer;
  return resolved_[dim] = substitute(dim, known);
}

Equalities Equalities::inherited() const {
  Equalities copy;
  copy.replacements_ = replacements_;
  return copy;
}

void Equalities::merge(Dim a, Dim b) {
  Dim atom = resolve(a);
  Dim other = resolve(b);
  if (comes_before(atom, other)) std::swap(atom, other);  // Of two atoms, the older one stays.
  if (!can_replace(atom, other)) std::swap(atom, other);
  if (!can_replace(atom, other)) return;
  const auto replace = [&](Dim part) { return part == atom ? std::optional(other) : std::nullopt; };
  for (auto& [replaced, replacement] : replacements_) {
    if (mentions(replacement, atom)) replacement = substitute(replacement, replace);
  }
  replacements_[atom] = other;
  resolved_ = decltype(resolved_)();  // `clear` would keep, and go through, all of the buckets.
}

}  // namespace onnxc::inline ir::dims
