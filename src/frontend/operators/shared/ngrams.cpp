#include "frontend/operators/shared/ngrams.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "frontend/operators/shared/lookup.h"
#include "ir/library/library.h"
#include "ir/library/lookup.h"

namespace onnxc::frontend {
namespace {

// The distinct tokens of a pool, and the pool as positions among them.
struct Vocabulary {
  Tensor tokens;
  Integers pool;
};

template <class Token>
std::vector<Token> number_tokens(std::span<const Token> pool, Integers& positions) {
  std::vector<Token> tokens(pool.begin(), pool.end());
  std::sort(tokens.begin(), tokens.end());
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  for (const Token& token : pool)
    positions.push_back(std::lower_bound(tokens.begin(), tokens.end(), token) - tokens.begin());
  return tokens;
}

Vocabulary read_vocabulary(const Node& node) {
  const Tensor pool =
      only_list("pool_*", {string_list(node, "pool_strings"), integer_list(node, "pool_int64s")});
  Integers positions;
  if (pool.dtype() == DType::String) {
    const std::vector<std::string> tokens = number_tokens(pool.elements<std::string>(), positions);
    return {Tensor::of_strings({std::ssize(tokens)}, tokens), positions};
  }
  const Integers tokens = number_tokens(pool.elements<int64_t>(), positions);
  return {Tensor::of_integers(DType::I64, {std::ssize(tokens)}, tokens), positions};
}

// The pool holds all single tokens, then all pairs, and so on.
std::vector<std::span<const int64_t>> cut_pool(std::span<const int64_t> pool, Integers starts) {
  starts.push_back(std::ssize(pool));
  if (starts.front() < 0 || !std::is_sorted(starts.begin(), starts.end()))
    Node::reject("ngram_counts", "must list rising positions in the pool");
  std::vector<std::span<const int64_t>> ngrams;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    if ((starts[length] - starts[length - 1]) % length != 0)
      Node::reject("ngram_counts", fmt::format("cuts a {}-gram short", length));
    for (int64_t at = starts[length - 1]; at < starts[length]; at += length)
      ngrams.push_back(pool.subspan(at, length));
  }
  return ngrams;
}

class Trie {
 public:
  void add(std::span<const int64_t> ngram, int64_t column, double weight) {
    Edge* last = nullptr;
    for (const int64_t token : ngram) {
      const int64_t key = trie_edge(last == nullptr ? 0 : last->state, token);
      last = &edges_.try_emplace(key, Edge{std::ssize(edges_) + 1}).first->second;
    }
    ONNXC_CHECK(last != nullptr);
    if (last->column != kNoColumn) Node::reject("pool_*", "has an n-gram twice");
    *last = {last->state, column, weight};
  }

  // The operands of the kernel that follow the tokens.
  Values tables(Graph& graph) const {
    Integers keys;
    Integers states;
    Integers columns;
    std::vector<double> weights;
    for (const auto& [key, edge] : edges_) {
      keys.push_back(key);
      states.push_back(edge.state);
      columns.push_back(edge.column);
      weights.push_back(edge.weight);
    }
    const Extents extents = {std::ssize(edges_)};
    return {constant(graph, Tensor::of_integers(DType::I64, extents, keys)),
            constant(graph, Tensor::of_integers(DType::I64, extents, states)),
            constant(graph, Tensor::of_integers(DType::I64, extents, columns)),
            constant(graph, Tensor::of_floats(DType::F32, extents, weights))};
  }

 private:
  struct Edge {
    int64_t state;
    int64_t column = kNoColumn;
    double weight = 0;
  };
  std::map<int64_t, Edge> edges_;
};

}  // namespace

Value count_ngrams(const Node& node, Value tokens) {
  const std::string_view mode = node.choice("mode", {"TF", "IDF", "TFIDF"});
  const int64_t shortest = node.positive("min_gram_length");
  const int64_t longest = node.positive("max_gram_length");
  const int64_t max_skip = node.integer("max_skip_count");
  if (longest < shortest) Node::reject("max_gram_length", "must not be below min_gram_length");
  if (max_skip < 0) Node::reject("max_skip_count", "must not be negative");

  const Vocabulary vocabulary = read_vocabulary(node);
  const auto ngrams = cut_pool(vocabulary.pool, node.integers("ngram_counts"));
  const Integers& columns = node.integers("ngram_indexes");
  if (columns.size() < ngrams.size())
    Node::reject("ngram_indexes", fmt::format("must place all {} n-grams", ngrams.size()));
  int64_t width = 0;
  for (const int64_t column : columns) {
    if (column < 0 || column >= kMaxExtent)
      Node::reject("ngram_indexes", fmt::format("holds {}, which is no position", column));
    width = std::max(width, column + 1);
  }
  const Tensor weights = mode == "TF" ? Tensor() : float_list(node, "weights");
  if (weights.size() > 0) expect_length("weights", weights, std::ssize(columns));

  Trie trie;
  for (size_t i = 0; i < ngrams.size(); ++i) {
    if (std::ssize(ngrams[i]) < shortest || std::ssize(ngrams[i]) > longest) continue;
    trie.add(ngrams[i], columns[i], weights.size() > 0 ? weights.elements<float>()[i] : 1);
  }
  Values operands = trie.tables(node.graph());
  operands.insert(operands.begin(), find_in(tokens, vocabulary.tokens));
  return call_kernel(node.graph(), "count_ngrams", operands,
                     {attribute("width", width), attribute("max_skip", max_skip),
                      attribute("add", mode == "IDF" ? 0 : 1)})[0];
}

}  // namespace onnxc::frontend
