// Decides where a Reshape may take a computed size as it stands.
//
// A size of 0 copies a dimension of the operand. Leaving that choice in the result's dimension
// hides from all that follows that it equals others, as `length` does here:
//
//   Reshape(x[batch * length, 768], [batch, length, 768])
//
// A guard can stand in for the choice only if it refuses no run that the model allows. So the model
// is defined again with each such size of its inputs at 0. A real model then fails, at that Reshape
// or later. Where one does not, the Reshapes that copied keep their choice.
#include <algorithm>

#include "frontend/importer/importer.h"

namespace onnxc::frontend {
namespace {

constexpr size_t kMaxProbes = 32;  // Each costs a definition of the model.

bool is_symbol(Dim dim) { return dim.parts().op == DimParts::Op::Symbol; }

bool is_of_an_input(const Graph& graph, Dim symbol) {
  const std::optional<ValueId> binder = graph.binder_of(symbol.newest_symbol());
  return binder && graph.at(*binder).op() == Op::Input && graph.at(*binder).region == kRootRegion;
}

// Whether it takes an empty input or an empty operand to make `given` 0.
bool is_zero_only_if_empty(Dim given, Dim count) {
  if ((count / given) * given == count) return true;
  const Dim from_one_on = substitute(
      given, [](Dim part) { return is_symbol(part) ? std::optional(part + 1) : std::nullopt; });
  return from_one_on.range().min >= 1;
}

// Whether it, or a region around it, holds a guard that is certain to fail.
bool fails(const Graph& graph, RegionId region) {
  for (; region != kRootRegion; region = graph.region(region).parent) {
    for (const ValueId id : graph.region(region).primitives) {
      const auto* guard = std::get_if<Guard>(&graph.at(id).operation);
      if (guard != nullptr && Condition{guard->condition}.disproved()) return true;
    }
  }
  return false;
}

}  // namespace

bool ZeroSizes::may_refuse_copy(const Graph& graph, Place place, Dim given, Dim old, Dim count) {
  if (stage_ == Stage::Probe) {
    if (guarded_.contains(place) && given == 0 && old != 0)
      copies_.emplace(place, graph.current_region());
    return false;
  }
  if (given.is_constant() || given.range().min != 0) return false;
  if (stage_ == Stage::Last) return guarded_.contains(place);

  std::vector<Dim> symbols = subexpressions(given);
  std::erase_if(symbols, [](Dim part) { return !is_symbol(part); });
  if (std::ranges::none_of(symbols, [&](Dim symbol) { return mentions(count, symbol); }) ||
      !std::ranges::all_of(symbols, [&](Dim symbol) { return is_of_an_input(graph, symbol); }) ||
      !is_zero_only_if_empty(given, count))
    return false;
  std::set<Symbols> probes = probes_;
  Symbols all;
  for (const Dim symbol : symbols) {
    probes.insert({symbol.newest_symbol()});
    all.insert(symbol.newest_symbol());
  }
  probes.insert(all);  // A sum is 0 only if all of its terms are.
  if (probes.size() > kMaxProbes) return false;
  probes_ = std::move(probes);
  guarded_.insert(place);
  return true;
}

std::set<ZeroSizes::Symbols> ZeroSizes::begin_probes() {
  stage_ = Stage::Probe;
  return probes_;
}

void ZeroSizes::probe_succeeded(const Graph& graph) {
  for (const auto& [place, region] : copies_) {
    if (fails(graph, region)) continue;
    guarded_.erase(place);
    has_valid_copy_ = true;
  }
  copies_.clear();
}

bool ZeroSizes::end_probes() {
  stage_ = Stage::Last;
  return has_valid_copy_;
}

}  // namespace onnxc::frontend
