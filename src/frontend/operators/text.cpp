// Operators on strings and tokens.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "frontend/importer/node.h"
#include "frontend/operators/families.h"
#include "frontend/operators/shared/lookup.h"
#include "ir/library/library.h"
#include "ir/library/tables.h"

namespace onnxc::frontend {
namespace {

Attributes::value_type text_attribute(std::string name, std::string_view text) {
  return {std::move(name), Tensor::of_strings({1}, {std::string(text)})};
}

Values call(std::string_view kernel, Value strings, Attributes attributes) {
  return call_library(strings.graph(), kernel, {&strings, 1}, std::move(attributes));
}

Values string_concat(Node& node) {
  const Value a = node.input(0, kStrings);
  const Value b = node.input(1, kStrings);
  const Shape shapes[] = {a.shape(), b.shape()};
  const Shape shape = broadcast_shapes(node.graph(), shapes);
  return call_library(node.graph(), "string_concat",
                      Values{broadcast_to(a, shape), broadcast_to(b, shape)});
}

// In Turkish and Azerbaijani, the capital of i has a dot, and the small I has none.
Attributes case_change(const Node& node, bool upper) {
  const std::string locale(node.text("locale", ""));
  const std::string language = locale.substr(0, locale.find_first_of("_-.@"));
  const bool keeps_dots = language == "tr" || language == "az";
  return {attribute("upper", upper ? 1 : 0), attribute("keeps_dots", keeps_dots ? 1 : 0)};
}

// If none of the vector `words` is left, one empty string is.
Value without_stopwords(const Node& node, Value words, Tensor stopwords) {
  Graph& graph = words.graph();
  Value keys = words;
  if (!node.flag("is_case_sensitive")) {
    const LibraryCall lower = {"change_case", case_change(node, /*upper=*/false)};
    stopwords = run_library(lower, std::array{RuntimeValue(stopwords)})[0].tensor();
    keys = call(lower.name, words, lower.attributes)[0];
  }
  const Value stays = find_in(keys, stopwords) >= static_cast<double>(stopwords.size());
  const Value kept = take(words, squeeze(call("nonzero", stays, {})[0], {0}), 0);
  return pad(kept, constant(graph, Tensor::of_strings({}, {""})), {0}, {max(1 - kept.dim(0), 0)});
}

// Letter case is Unicode's, not the C library's: a result must not depend on what is installed.
Value string_normalizer(Node& node) {
  const Value x = node.input(0, kStrings);
  const bool is_row = x.rank() == 2;
  node.require(is_row ? equal(x.dim(0), 1) : equal(x.rank(), 1), Kind::ShapeMismatch,
               "{} must be a vector, or a matrix of one row", x);
  Value words = reshape(x, {x.shape().back()});
  if (const Tensor stopwords = string_list(node, "stopwords"); stopwords.size() > 0)
    words = without_stopwords(node, words, stopwords);
  const std::string_view action = node.choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  if (action != "NONE") words = call("change_case", words, case_change(node, action == "UPPER"))[0];
  return is_row ? unsqueeze(words, {0}) : words;
}

Values string_split(Node& node) {
  return call("split_strings", node.input(0, kStrings),
              {text_attribute("delimiter", node.text("delimiter", "")),
               attribute("max_splits", node.integer("maxsplit", -1))});
}

Values regex_full_match(Node& node) {
  return call("match_pattern", node.input(0, kStrings),
              {text_attribute("patterns", node.text("pattern"))});
}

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

// For each row of the matrix `tokens`, the weighted counts that the node's attributes ask for.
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
  return call_library(node.graph(), "count_ngrams", operands,
                      {attribute("width", width), attribute("max_skip", max_skip),
                       attribute("add", mode == "IDF" ? 0 : 1)})[0];
}

Value tf_idf_vectorizer(Node& node) {
  const Value x = node.input(0, TypeSet("i32, i64 or strings", kIndices, kStrings));
  if (x.rank() < 2) return squeeze(count_ngrams(node, reshape(x, {1, product(x.shape())})), {0});
  node.expect_rank(x, 2);
  return count_ngrams(node, x);
}

Values tokenizer(Node& node) {
  const Tensor separators = string_list(node, "separators");
  const bool separates = separators.size() > 0;
  const std::string_view first = separates ? node.texts("separators")[0] : node.text("tokenexp");
  const bool into_characters = separates ? separators.size() == 1 && first.empty() : first == ".";
  Attributes attributes = {attribute("min_length", node.positive("mincharnum")),
                           attribute("mark", node.integer("mark")),
                           text_attribute("padding", node.text("pad_value")),
                           attribute("separate", separates && !into_characters ? 1 : 0)};
  if (separates && !into_characters) {
    attributes.emplace_back("patterns", separators);
  } else {
    attributes.push_back(text_attribute("patterns", into_characters ? "(?s)." : first));
  }
  return call("tokenize", node.input(0, kStrings), std::move(attributes));
}

}  // namespace

constexpr Family kTextOperators = {
    {"RegexFullMatch", 20, 1, 1, regex_full_match},
    {"StringConcat", 20, 2, 2, string_concat},
    {"StringNormalizer", 10, 1, 1, string_normalizer},
    {"StringSplit", 20, 1, 1, string_split},
    {"TfIdfVectorizer", 9, 1, 1, tf_idf_vectorizer},
    {"Tokenizer", 1, 1, 1, tokenizer, "com.microsoft"},
};

}  // namespace onnxc::frontend
