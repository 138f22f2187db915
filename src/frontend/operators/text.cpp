// Operators on strings and tokens.
#include "frontend/importer/node.h"
#include "frontend/operators/families.h"
#include "frontend/operators/shared/lookup.h"
#include "frontend/operators/shared/ngrams.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

Attributes::value_type text_attribute(std::string name, std::string_view text) {
  return {std::move(name), Tensor::of_strings({1}, {std::string(text)})};
}

Values call(std::string_view kernel, Value strings, Attributes attributes) {
  return call_kernel(strings.graph(), kernel, {&strings, 1}, std::move(attributes));
}

Values string_concat(Node& node) {
  const Value a = node.input(0, kStrings);
  const Value b = node.input(1, kStrings);
  const Shape shapes[] = {a.shape(), b.shape()};
  const Shape shape = broadcast_shapes(node.graph(), shapes);
  return call_kernel(node.graph(), "string_concat",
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
    stopwords = run_kernel(lower, std::array{RuntimeValue(stopwords)})[0].tensor();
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

constexpr Operator kOperators[] = {
    {"RegexFullMatch", 20, 1, 1, regex_full_match},
    {"StringConcat", 20, 2, 2, string_concat},
    {"StringNormalizer", 10, 1, 1, string_normalizer},
    {"StringSplit", 20, 1, 1, string_split},
    {"TfIdfVectorizer", 9, 1, 1, tf_idf_vectorizer},
    {"Tokenizer", 1, 1, 1, tokenizer, "com.microsoft"},
};

}  // namespace

std::span<const Operator> text_operators() { return kOperators; }

}  // namespace onnxc::frontend
