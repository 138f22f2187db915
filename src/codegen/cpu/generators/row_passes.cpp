#include "codegen/cpu/generators/row_passes.h"

#include <algorithm>
#include <functional>

namespace onnxc::codegen::cpu {
namespace {

// A term is kept if computing it again costs this much: less if the row is sure to stay in cache.
constexpr int kWorthKeeping = 20;
constexpr int kWorthKeepingInCache = 6;
constexpr int64_t kLongestRowInCache = 4096;

constexpr int kNoPass = -1;

bool is_extreme_of_floats(const Term& term) {
  const Combiner combiner = std::get<Reduce>(term.operation).combiner;
  return is_float(term.dtype) && (combiner == Combiner::Min || combiner == Combiner::Max);
}

std::vector<RowPass> reducing_passes(const Fusion& fusion) {
  std::vector<RowPass> passes;
  for (TermId id = 0; id < std::ssize(fusion.terms); ++id) {
    const Term& term = fusion.terms[id];
    if (term.kind != Term::Kind::Reduction) continue;
    const auto partner = std::ranges::find_if(passes, [&](const RowPass& pass) {
      const Term& other = fusion.terms[pass.reductions.front()];
      return other.operands == term.operands && is_extreme_of_floats(other) &&
             is_extreme_of_floats(term);
    });
    (partner != passes.end() ? *partner : passes.emplace_back()).reductions.push_back(id);
  }
  return passes;
}

class Keeping {
 public:
  Keeping(const Fusion& fusion, std::vector<RowPass>& passes)
      : fusion_(fusion),
        passes_(passes),
        first_pass_(fusion.terms.size(), kNoPass),
        is_kept_(fusion.terms.size()) {
    for (const Term& term : fusion.terms) {
      varies_.push_back(
          term.kind != Term::Kind::Reduction &&
          (varies_in_row(fusion, term.access) ||
           std::ranges::any_of(term.operands, [&](TermId id) { return varies_[id]; })));
    }
  }

  void plan(int pass, const std::vector<TermId>& roots) {
    const bool in_cache = extent_of(fusion_, fusion_.reduced).range().max <= kLongestRowInCache;
    walk(roots, [&](TermId id) {
      if (first_pass_[id] == kNoPass) {
        first_pass_[id] = pass;
        return true;
      }
      if (!is_kept_[id]) {
        if (!is_float(fusion_.terms[id].dtype) ||
            cost_again(id) < (in_cache ? kWorthKeepingInCache : kWorthKeeping))
          return true;
        is_kept_[id] = true;
        passes_[first_pass_[id]].keeps.push_back(id);
      }
      passes_[pass].reads.push_back(id);
      return false;
    });
  }

 private:
  // Visits the terms under `roots` that vary in a row, and goes on below those that `visit` says.
  void walk(const std::vector<TermId>& roots, const std::function<bool(TermId)>& visit) const {
    std::vector<bool> is_needed(fusion_.terms.size());
    for (const TermId root : roots) is_needed[root] = true;
    for (auto id = static_cast<TermId>(is_needed.size()); id-- > 0;) {
      if (!is_needed[id] || !varies_[id] || !visit(id)) continue;
      for (const TermId operand : fusion_.terms[id].operands) is_needed[operand] = true;
    }
  }

  int cost_again(TermId root) const {
    int cost = 0;
    walk({root}, [&](TermId id) {
      cost += is_kept_[id] ? 1 : cost_of(fusion_.terms[id]);
      return !is_kept_[id];
    });
    return cost;
  }

  const Fusion& fusion_;
  std::vector<RowPass>& passes_;
  std::vector<int> first_pass_;
  std::vector<bool> is_kept_;
  std::vector<bool> varies_;
};

}  // namespace

bool varies_in_row(const Fusion& fusion, const Access& access) {
  return !access.strides.empty() &&
         std::ranges::any_of(fusion.reduced, [&](int axis) { return access.strides[axis] != 0; });
}

std::vector<RowPass> plan_row_passes(const Fusion& fusion, bool may_keep) {
  std::vector<RowPass> passes = reducing_passes(fusion);
  std::vector<TermId> stored;
  for (const Store& store : fusion.stores)
    if (varies_in_row(fusion, store.access)) stored.push_back(store.term);
  if (!stored.empty()) passes.emplace_back();
  if (!may_keep) return passes;
  Keeping keeping(fusion, passes);
  for (int pass = 0; pass < std::ssize(passes); ++pass) {
    const std::vector<TermId>& reductions = passes[pass].reductions;
    keeping.plan(pass, reductions.empty() ? stored : fusion.terms[reductions.front()].operands);
  }
  return passes;
}

}  // namespace onnxc::codegen::cpu
