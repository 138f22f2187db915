// Kernels that read strings as text: letter case, regular expressions, and cutting into pieces.
#include <fmt/core.h>
#include <re2/re2.h>
#include <utf8proc.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/support/memory.h"
#include "ir/library/families.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

using Pieces = std::vector<std::string_view>;

void expect_strings(const Type& type) {
  expect_operand(type, type.is_ranked_tensor() && type.dtype == DType::String,
                 "a tensor of strings");
}

std::span<const std::string> strings_of(const Tensor& tensor) {
  ONNXC_CHECK(tensor.dtype() == DType::String);
  return tensor.elements<std::string>();
}

// ---- UTF-8

struct Character {
  utf8proc_int32_t code = 0;
  size_t bytes = 0;
};

Character character_at(std::string_view text, size_t at) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t bytes =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data() + at),
                       static_cast<utf8proc_ssize_t>(text.size() - at), &code);
  if (bytes > 0) return {code, static_cast<size_t>(bytes)};
  throw Error(Kind::InvalidValue, fmt::format("a string is not UTF-8 from its byte {} on: '{}'", at,
                                              printable(text.substr(at, 20))));
}

int64_t character_count(std::string_view text) {
  int64_t count = 0;
  for (size_t at = 0; at < text.size(); at += character_at(text, at).bytes) ++count;
  return count;
}

// ---- change_case

utf8proc_int32_t upper_case(utf8proc_int32_t code) {
  constexpr utf8proc_int32_t kSharpS = 0xdf;  // Unicode gives it no capital, but utf8proc does.
  return code == kSharpS ? code : utf8proc_toupper(code);
}

std::vector<Type> infer_case(std::span<const Type> operands, const Attributes&) {
  expect_strings(operands[0]);
  return {operands[0]};
}

std::vector<RuntimeValue> run_case(const LibraryArguments& args) {
  constexpr utf8proc_int32_t kDottedCapitalI = 0x130;
  constexpr utf8proc_int32_t kDotlessSmallI = 0x131;
  const bool upper = integer_attribute(args.attributes, "upper") != 0;
  const bool keeps_dots = integer_attribute(args.attributes, "keeps_dots", 0) != 0;
  const auto change = [&](utf8proc_int32_t code) {
    if (upper) return keeps_dots && code == 'i' ? kDottedCapitalI : upper_case(code);
    return keeps_dots && code == 'I' ? kDotlessSmallI : utf8proc_tolower(code);
  };
  std::vector<std::string> results;
  for (const std::string& text : strings_of(args.operands[0].tensor())) {
    std::string& changed = results.emplace_back();
    changed.reserve(text.size());
    for (size_t at = 0; at < text.size();) {
      const Character character = character_at(text, at);
      utf8proc_uint8_t encoded[4];
      changed.append(encoded, encoded + utf8proc_encode_char(change(character.code), encoded));
      at += character.bytes;
    }
  }
  return {Tensor::of_strings(args.operands[0].tensor().extents(), std::move(results))};
}

// ---- match_pattern

class Pattern {
 public:
  explicit Pattern(const std::string& source) {
    RE2::Options options;
    options.set_log_errors(false);
    options.set_longest_match(true);
    regex_ = std::make_unique<const RE2>(source, options);
    if (regex_->ok()) return;
    throw Error(Kind::InvalidAttribute, fmt::format("'{}' is no regular expression of RE2: {}",
                                                    printable(source), printable(regex_->error())));
  }

  bool matches_all_of(const std::string& text) const {
    return regex_->Match(text, 0, text.size(), RE2::ANCHOR_BOTH, nullptr, 0);
  }

  struct Match {
    size_t begin;
    size_t end;
  };

  // The leftmost longest match from `from` on.
  std::optional<Match> find(std::string_view text, size_t from) const {
    re2::StringPiece found;
    if (from > text.size() || !regex_->Match(text, from, text.size(), RE2::UNANCHORED, &found, 1))
      return std::nullopt;
    const auto begin = static_cast<size_t>(found.data() - text.data());
    return Match{begin, begin + found.size()};
  }

 private:
  std::unique_ptr<const RE2> regex_;
};

std::vector<Pattern> patterns_of(const Attributes& attributes) {
  const std::span<const std::string> sources = texts_attribute(attributes, "patterns");
  return {sources.begin(), sources.end()};
}

std::vector<Type> infer_match(std::span<const Type> operands, const Attributes& attributes) {
  expect_strings(operands[0]);
  patterns_of(attributes);  // A bad one is an error in the model, and not in the run.
  return {Type{DType::Bool, operands[0].shape}};
}

std::vector<RuntimeValue> run_match(const LibraryArguments& args) {
  const std::vector<Pattern> patterns = patterns_of(args.attributes);
  const std::span<const std::string> texts = strings_of(args.operands[0].tensor());
  Tensor result = Tensor::uninitialized(DType::Bool, args.operands[0].tensor().extents());
  for (size_t i = 0; i < texts.size(); ++i) {
    args.context.check_interruption();
    result.mutable_elements<bool>()[i] = patterns.front().matches_all_of(texts[i]);
  }
  return {result};
}

// ---- What the kernels that cut strings share

Type type_of_pieces(Type strings) {
  expect_strings(strings);
  strings.shape.emplace_back(kUnknownExtent);
  return strings;
}

// The pieces of each string of a tensor of `extents` along a new last axis.
Tensor padded(std::span<const Pieces> rows, Extents extents, const std::string& padding) {
  size_t width = 0;
  for (const Pieces& row : rows) width = std::max(width, row.size());
  extents.push_back(static_cast<int64_t>(width));
  Tensor result = Tensor::uninitialized(DType::String, std::move(extents));
  std::string* next = result.mutable_elements<std::string>().data();
  for (const Pieces& row : rows) {
    const auto missing = static_cast<int64_t>(width - row.size());
    const MemoryClaim claim(missing * std::ssize(padding));
    next = std::fill_n(std::copy(row.begin(), row.end(), next), missing, padding);
  }
  return result;
}

// ---- split_strings

Pieces split_at(std::string_view text, std::string_view delimiter, int64_t max_splits) {
  if (text.empty()) return {};
  Pieces pieces;
  while (std::ssize(pieces) != max_splits) {
    const size_t end = text.find(delimiter);
    if (end == std::string_view::npos) break;
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end + delimiter.size());
  }
  pieces.push_back(text);
  return pieces;
}

Pieces split_words(std::string_view text, int64_t max_splits) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  Pieces pieces;
  while (!text.empty()) {
    text.remove_prefix(text.find_first_not_of(kSpaces));
    const bool is_rest = std::ssize(pieces) == max_splits;
    pieces.push_back(is_rest ? text : text.substr(0, text.find_first_of(kSpaces)));
    text.remove_prefix(pieces.back().size());
  }
  return pieces;
}

std::vector<Type> infer_split(std::span<const Type> operands, const Attributes&) {
  return {type_of_pieces(operands[0]), Type{DType::I64, operands[0].shape}};
}

std::vector<RuntimeValue> run_split(const LibraryArguments& args) {
  const Tensor& x = args.operands[0].tensor();
  const std::string& delimiter = texts_attribute(args.attributes, "delimiter").front();
  const int64_t max_splits = integer_attribute(args.attributes, "max_splits");
  std::vector<Pieces> rows;
  std::vector<int64_t> counts;
  for (const std::string& text : strings_of(x)) {
    rows.push_back(delimiter.empty() ? split_words(text, max_splits)
                                     : split_at(text, delimiter, max_splits));
    counts.push_back(std::ssize(rows.back()));
  }
  return {padded(rows, x.extents(), ""), Tensor::of_integers(DType::I64, x.extents(), counts)};
}

// ---- tokenize

class Tokenizer {
 public:
  Tokenizer(const Attributes& attributes, const RunContext& context)
      : context_(context),
        patterns_(patterns_of(attributes)),
        separates_(integer_attribute(attributes, "separate") != 0),
        min_length_(std::max<int64_t>(integer_attribute(attributes, "min_length"), 1)) {}

  Pieces tokens_of(std::string_view text) const {
    if (character_count(text) == 0) return {};
    Pieces pieces = {text};
    for (const Pattern& pattern : patterns_) {
      for (const std::string_view piece : std::exchange(pieces, {}))
        separates_ ? add_gaps(pattern, piece, pieces) : add_matches(pattern, piece, pieces);
    }
    return pieces;
  }

 private:
  static size_t after_character(std::string_view text, size_t at) {
    return at + (at < text.size() ? character_at(text, at).bytes : 1);
  }

  std::optional<Pattern::Match> find(const Pattern& pattern, std::string_view text,
                                     size_t at) const {
    context_.check_interruption();  // Each search may read all of the text.
    return pattern.find(text, at);
  }

  bool add(std::string_view token, Pieces& tokens) const {
    const bool long_enough = character_count(token) >= min_length_;
    if (long_enough) tokens.push_back(token);
    return long_enough;
  }

  void add_matches(const Pattern& pattern, std::string_view text, Pieces& tokens) const {
    for (size_t at = 0; const std::optional<Pattern::Match> match = find(pattern, text, at);) {
      const bool added = add(text.substr(match->begin, match->end - match->begin), tokens);
      at = added ? match->end : after_character(text, match->begin);
    }
  }

  void add_gaps(const Pattern& pattern, std::string_view text, Pieces& tokens) const {
    size_t at = 0;
    while (const std::optional<Pattern::Match> match = find(pattern, text, at)) {
      add(text.substr(at, match->begin - at), tokens);
      at = match->end > match->begin ? match->end : after_character(text, match->begin);
    }
    if (at < text.size()) add(text.substr(at), tokens);
  }

  const RunContext& context_;
  std::vector<Pattern> patterns_;
  bool separates_;
  int64_t min_length_;
};

std::vector<Type> infer_tokenize(std::span<const Type> operands, const Attributes& attributes) {
  patterns_of(attributes);
  return {type_of_pieces(operands[0])};
}

std::vector<RuntimeValue> run_tokenize(const LibraryArguments& args) {
  const Tensor& x = args.operands[0].tensor();
  const Tokenizer tokenizer(args.attributes, args.context);
  std::vector<Pieces> rows;
  for (const std::string& text : strings_of(x)) rows.push_back(tokenizer.tokens_of(text));
  const bool has_tokens = std::ranges::any_of(rows, [](const Pieces& row) { return !row.empty(); });
  if (has_tokens && integer_attribute(args.attributes, "mark") != 0) {
    for (Pieces& row : rows) {
      row.insert(row.begin(), "\x02");
      row.emplace_back("\x03");
    }
  }
  return {padded(rows, x.extents(), texts_attribute(args.attributes, "padding").front())};
}

// ---- string_concat

std::vector<Type> infer_concat(std::span<const Type> operands, const Attributes&) {
  for (const Type& type : operands)
    expect_operand(type, type.is_tensor() && type.dtype == DType::String, "a tensor of strings");
  return {operands[0].ranked ? operands[0] : operands[1]};
}

std::vector<RuntimeValue> run_concat(const LibraryArguments& args) {
  const Tensor& a = args.operands[0].tensor();
  const Tensor& b = args.operands[1].tensor();
  ONNXC_CHECK(a.dtype() == DType::String && b.dtype() == DType::String);
  if (a.extents() != b.extents()) {
    throw Error(Kind::ShapeMismatch,
                fmt::format("cannot join the strings of {} and {}", describe(a), describe(b)));
  }
  Tensor result = Tensor::uninitialized(DType::String, a.extents());
  const std::span<std::string> joined = result.mutable_elements<std::string>();
  for (size_t i = 0; i < joined.size(); ++i) {
    const std::string& front = a.elements<std::string>()[i];
    const std::string& back = b.elements<std::string>()[i];
    const MemoryClaim claim(std::ssize(front) + std::ssize(back));
    joined[i].reserve(front.size() + back.size());
    joined[i].append(front).append(back);
  }
  return {result};
}

constexpr LibraryKernel kKernels[] = {
    {"string_concat", 2, 2, infer_concat, run_concat},
    {"change_case", 1, 1, infer_case, run_case},
    {"match_pattern", 1, 1, infer_match, run_match},
    {"split_strings", 1, 1, infer_split, run_split},
    {"tokenize", 1, 1, infer_tokenize, run_tokenize},
};

}  // namespace

std::span<const LibraryKernel> text_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
