// Einsum, as diagonals, sums and one matrix product for each further operand.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/support/limits.h"
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"

namespace onnxc::frontend {
namespace {

// Names of axes: a letter's code, or for those of an ellipsis their distance from its end.
using Labels = std::vector<int>;
using LabelCounts = std::array<int, 128>;
constexpr int kFirstLetter = 'A';
static_assert(kMaxRank <= kFirstLetter);
constexpr std::string_view kEllipsis = "...";

struct Factor {
  Value value;
  Labels labels;
};

bool contains(const Labels& labels, int label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

int position(const Labels& labels, int label) {
  return static_cast<int>(std::find(labels.begin(), labels.end(), label) - labels.begin());
}

template <class List>
List joined(List first, const List& second, const List& third = {}) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

// ---- The equation

[[noreturn]] void reject_term(std::string_view text, std::string_view problem) {
  Node::reject("equation", fmt::format("has the term '{}', which {}", printable(text), problem));
}

Labels ellipsis_labels(int count) {
  Labels labels = axis_range(0, count);
  std::reverse(labels.begin(), labels.end());
  return labels;
}

Labels parse_labels(std::string_view text, int ellipsis_rank) {
  const size_t ellipsis = text.find(kEllipsis);
  Labels labels;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (i == ellipsis) {
      labels = joined(labels, ellipsis_labels(ellipsis_rank));
      i += kEllipsis.size() - 1;
    } else if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
      labels.push_back(c);
    } else {
      reject_term(text, "may hold only letters and one ellipsis");
    }
  }
  if (labels.size() > kMaxRank) reject_term(text, "names too many axes");
  return labels;
}

Factor parse_term(const Node& node, int index, std::string_view text) {
  const int letters = static_cast<int>(parse_labels(text, 0).size());
  const Value x = text.find(kEllipsis) == std::string_view::npos
                      ? node.input_of_rank(index, letters, kNumbers)
                      : node.input(index, kNumbers);
  node.expect_same_dtype(node.operand(0), x);
  node.expect_rank_at_least(x, letters);
  return {widen(x), parse_labels(text, x.rank() - letters)};
}

std::vector<Factor> parse_terms(const Node& node, std::string_view text) {
  const int64_t count = std::count(text.begin(), text.end(), ',') + 1;
  if (count != node.input_count())
    Node::reject("equation", fmt::format("has {} terms for {} inputs", count, node.input_count()));
  std::vector<Factor> terms;
  for (int i = 0; i < count; ++i) {
    const std::string_view first = text.substr(0, text.find(','));
    terms.push_back(parse_term(node, i, first));
    text.remove_prefix(std::min(first.size() + 1, text.size()));
  }
  return terms;
}

// Without a term of its own, the result has the ellipsis, and then the letters that come once.
Labels result_labels(const std::vector<Factor>& terms, std::optional<std::string_view> text) {
  LabelCounts counts = {};
  int ellipsis_rank = 0;
  for (const Factor& term : terms) {
    for (const int label : term.labels) {
      ++counts[label];
      if (label < kFirstLetter) ellipsis_rank = std::max(ellipsis_rank, label + 1);
    }
  }
  Labels labels = parse_labels(text.value_or(kEllipsis), ellipsis_rank);
  if (!text) {
    for (int letter = kFirstLetter; letter < std::ssize(counts); ++letter) {
      if (counts[letter] == 1) labels.push_back(letter);
    }
    return labels;
  }
  for (const int label : labels) {
    if (std::exchange(counts[label], 0) == 0)
      reject_term(*text, "repeats a letter, or has one that no input has");
  }
  return labels;
}

// ---- Terms

Factor diagonal(const Node& node, const Factor& term) {
  Labels distinct;
  Shape shape;
  Axes follows;
  for (int axis = 0; axis < term.value.rank(); ++axis) {
    const int label = term.labels[axis];
    follows.push_back(position(distinct, label));
    if (!contains(distinct, label)) {
      distinct.push_back(label);
      shape.push_back(term.value.dim(axis));
    }
    node.require(equal(term.value.dim(axis), shape[follows.back()]), Kind::ShapeMismatch,
                 "the axes of {} that share a letter must have one size", term.value);
  }
  if (distinct == term.labels) return term;
  return {gather(term.value, follows, {}, shape), distinct};
}

// Sums over the axes that nothing else uses.
Factor sum_unused(const Factor& term, const LabelCounts& uses, const Labels& partner) {
  Axes summed;
  Labels kept;
  for (int axis = 0; axis < term.value.rank(); ++axis) {
    const int label = term.labels[axis];
    if (uses[label] > 0 || contains(partner, label)) {
      kept.push_back(label);
    } else {
      summed.push_back(axis);
    }
  }
  return {squeeze(reduce_sum(term.value, summed), summed), kept};
}

// With its axes in the order of `labels`, and size 1 for those that it does not have.
Value arranged(const Factor& term, const Labels& labels) {
  Axes order;
  Axes missing;
  for (int axis = 0; axis < std::ssize(labels); ++axis) {
    if (contains(term.labels, labels[axis])) {
      order.push_back(position(term.labels, labels[axis]));
    } else {
      missing.push_back(axis);
    }
  }
  return unsqueeze(transpose(term.value, order), missing);
}

Shape sizes_of(const Factor& term, const Labels& labels) {
  Shape sizes;
  for (const int label : labels) sizes.push_back(term.value.dim(position(term.labels, label)));
  return sizes;
}

// The part that each label plays in the product of two terms.
struct Roles {
  Labels batch;
  Labels rows;
  Labels depth;
  Labels columns;
};

Roles roles_of(const Factor& a, const Factor& b, const LabelCounts& uses) {
  Roles roles;
  for (const int label : a.labels) {
    Labels& shared = uses[label] > 0 ? roles.batch : roles.depth;
    (contains(b.labels, label) ? shared : roles.rows).push_back(label);
  }
  for (const int label : b.labels) {
    if (!contains(a.labels, label)) roles.columns.push_back(label);
  }
  return roles;
}

Value as_matrices(Value x, const Shape& batch, const Shape& rows, const Shape& columns) {
  return reshape(broadcast_to(x, joined(batch, rows, columns)),
                 joined(batch, {product(rows), product(columns)}));
}

Factor multiply(const Factor& a, const Factor& b, const LabelCounts& uses) {
  const Roles roles = roles_of(a, b, uses);
  const Labels labels = joined(roles.batch, roles.rows, roles.columns);
  if (roles.depth.empty()) return {arranged(a, labels) * arranged(b, labels), labels};
  const Shape depths[] = {sizes_of(a, roles.depth), sizes_of(b, roles.depth)};
  const Shape depth = broadcast_shapes(a.value.graph(), depths);
  const Shape rows = sizes_of(a, roles.rows);
  const Shape columns = sizes_of(b, roles.columns);
  const Value left = arranged(a, joined(roles.batch, roles.rows, roles.depth));
  const Value right = arranged(b, joined(roles.batch, roles.depth, roles.columns));
  const Value y = matmul(as_matrices(left, sizes_of(a, roles.batch), rows, depth),
                         as_matrices(right, sizes_of(b, roles.batch), depth, columns));
  const Shape batch(y.shape().begin(), y.shape().end() - 2);
  return {reshape(y, joined(batch, rows, columns)), labels};
}

// Removes a term from `waiting`: one that shares a label if possible, to avoid an outer product.
// The terms stand in reverse order.
Factor take_partner(std::vector<Factor>& waiting, const Labels& labels, LabelCounts& uses) {
  auto found = std::find_if(waiting.rbegin(), waiting.rend(), [&](const Factor& term) {
    return labels.empty() || std::find_first_of(labels.begin(), labels.end(), term.labels.begin(),
                                                term.labels.end()) != labels.end();
  });
  if (found == waiting.rend()) found = waiting.rbegin();
  Factor term = std::move(*found);
  waiting.erase(std::next(found).base());
  for (const int label : term.labels) --uses[label];
  return term;
}

Value contract(std::vector<Factor> waiting, const Labels& result) {
  std::reverse(waiting.begin(), waiting.end());
  LabelCounts uses = {};  // By the result and by the terms that are still waiting.
  for (const int label : result) ++uses[label];
  for (const Factor& term : waiting) {
    for (const int label : term.labels) ++uses[label];
  }
  Factor total = take_partner(waiting, {}, uses);
  while (!waiting.empty()) {
    const Factor next = take_partner(waiting, total.labels, uses);
    total =
        multiply(sum_unused(total, uses, next.labels), sum_unused(next, uses, total.labels), uses);
  }
  return arranged(sum_unused(total, uses, {}), result);
}

Value einsum(Node& node) {
  std::string equation(node.text("equation"));
  std::erase(equation, ' ');
  const std::string_view text = equation;
  const size_t arrow = text.find("->");
  std::vector<Factor> terms = parse_terms(node, text.substr(0, arrow));
  const Labels result =
      result_labels(terms, arrow == std::string_view::npos ? std::nullopt
                                                           : std::optional(text.substr(arrow + 2)));
  for (Factor& term : terms) term = diagonal(node, term);
  return cast(contract(std::move(terms), result), node.operand(0).dtype());
}

}  // namespace

constexpr Family kEinsumOperators = {
    {"Einsum", 12, 1, kVariadic, einsum},
};

}  // namespace onnxc::frontend
