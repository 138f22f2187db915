#include <algorithm>
#include <iterator>
#include <limits>

#include "ir/dim/node.h"

namespace onnxc::inline ir::dims {
namespace {

constexpr size_t kMaxTerms = 32;
constexpr size_t kMaxAtoms = 32;
constexpr size_t kMaxProducts = 128;  // Of terms, before like ones are collected.

bool is_older(const DimNode* a, const DimNode* b) { return a->id < b->id; }

// Multiplying both by a term keeps this order, which long division relies on.
bool leads(const Monomial& a, const Monomial& b) {
  if (a.atoms.size() != b.atoms.size()) return a.atoms.size() > b.atoms.size();
  return std::lexicographical_compare(a.atoms.begin(), a.atoms.end(), b.atoms.begin(),
                                      b.atoms.end(), is_older);
}

Monomial term_of(const DimNode& node) {
  if (is_atom(Dim(node))) return {.atoms = {&node}};
  Monomial term;
  for (const Dim factor : node.operands) {
    if (factor.is_constant()) {
      term.coefficient = factor.constant();
    } else {
      term.atoms.push_back(factor.node());
    }
  }
  return term;
}

Dim term_to_dim(const Monomial& term) {
  std::vector<Dim> factors;
  if (term.coefficient != 1 || term.atoms.empty()) factors.emplace_back(term.coefficient);
  for (const DimNode* atom : term.atoms) factors.emplace_back(*atom);
  return factors.size() == 1 ? factors[0] : intern(DimParts::Op::Multiply, std::move(factors));
}

std::optional<Polynomial> collect_like_terms(Polynomial terms) {
  std::ranges::sort(terms, leads);
  Polynomial result;
  for (Monomial& term : terms) {
    if (result.empty() || result.back().atoms != term.atoms) {
      result.push_back(std::move(term));
      continue;
    }
    int64_t& sum = result.back().coefficient;
    if (__builtin_add_overflow(sum, term.coefficient, &sum)) return std::nullopt;
  }
  std::erase_if(result, [](const Monomial& term) { return term.coefficient == 0; });
  // Without the smallest integer, every coefficient can be negated.
  const auto is_unfit = [](const Monomial& term) {
    return term.atoms.size() > kMaxAtoms || term.coefficient == std::numeric_limits<int64_t>::min();
  };
  if (result.size() > kMaxTerms || std::ranges::any_of(result, is_unfit)) return std::nullopt;
  return result;
}

std::optional<Monomial> divide_term(const Monomial& a, const Monomial& b) {
  if (!std::includes(a.atoms.begin(), a.atoms.end(), b.atoms.begin(), b.atoms.end(), is_older) ||
      a.coefficient % b.coefficient != 0)
    return std::nullopt;
  Monomial quotient{.coefficient = a.coefficient / b.coefficient};
  std::set_difference(a.atoms.begin(), a.atoms.end(), b.atoms.begin(), b.atoms.end(),
                      std::back_inserter(quotient.atoms), is_older);
  return quotient;
}

}  // namespace

Polynomial expand(Dim dim) {
  if (!dim.is_constant()) return expand(*dim.node());
  return dim == 0 ? Polynomial() : Polynomial{{.coefficient = dim.constant()}};
}

Polynomial expand(const DimNode& node) {
  if (node.op != DimParts::Op::Add || node.opaque) return {term_of(node)};
  Polynomial terms;
  terms.reserve(node.operands.size());
  for (const Dim term : node.operands)
    terms.push_back(term.is_constant() ? Monomial{term.constant()} : term_of(*term.node()));
  return terms;
}

Dim to_dim(const Polynomial& polynomial) {
  std::vector<Dim> terms;
  int64_t constant = 0;
  for (const Monomial& term : polynomial) {
    const Dim dim = term_to_dim(term);  // A product that always saturates is a constant too.
    if (dim.is_constant()) {
      constant = compute(DimParts::Op::Add, constant, dim.constant());
    } else {
      terms.push_back(dim);
    }
  }
  if (constant != 0 || terms.empty()) terms.emplace_back(constant);
  return terms.size() == 1 ? terms[0] : intern(DimParts::Op::Add, std::move(terms));
}

std::optional<Polynomial> add_multiple(Polynomial a, int64_t factor, const Polynomial& b) {
  for (Monomial term : b) {
    if (__builtin_mul_overflow(term.coefficient, factor, &term.coefficient)) return std::nullopt;
    a.push_back(std::move(term));
  }
  return collect_like_terms(std::move(a));
}

std::optional<Polynomial> multiply(const Polynomial& a, const Polynomial& b) {
  if (a.size() * b.size() > kMaxProducts) return std::nullopt;
  Polynomial products;
  for (const Monomial& left : a) {
    for (const Monomial& right : b) {
      Monomial& term = products.emplace_back();
      if (__builtin_mul_overflow(left.coefficient, right.coefficient, &term.coefficient))
        return std::nullopt;
      std::merge(left.atoms.begin(), left.atoms.end(), right.atoms.begin(), right.atoms.end(),
                 std::back_inserter(term.atoms), is_older);
    }
  }
  return collect_like_terms(std::move(products));
}

std::optional<Polynomial> divide_exactly(Polynomial dividend, const Polynomial& divisor) {
  Polynomial quotient;
  while (!dividend.empty()) {
    const std::optional<Monomial> term = divide_term(dividend.front(), divisor.front());
    if (!term || quotient.size() == kMaxTerms) return std::nullopt;
    const std::optional<Polynomial> taken = multiply({*term}, divisor);
    if (!taken) return std::nullopt;
    std::optional<Polynomial> rest = add_multiple(std::move(dividend), -1, *taken);
    if (!rest) return std::nullopt;
    dividend = std::move(*rest);
    quotient.push_back(*term);
  }
  return quotient;
}

}  // namespace onnxc::inline ir::dims
