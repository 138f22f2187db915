// Kernels that search sorted tables.
#include <fmt/core.h>

#include <algorithm>

#include "ir/library/families.h"
#include "ir/library/operands.h"
#include "ir/library/tables.h"

namespace onnxc::inline ir {
namespace {

// The size of `keys` if `key` is not among them.
template <class Key>
size_t position_of(std::span<const Key> keys, const Key& key) {
  const auto found = std::lower_bound(keys.begin(), keys.end(), key, KeyOrder());
  return found == keys.end() || KeyOrder()(key, *found) ? keys.size() : found - keys.begin();
}

// ---- find_keys

std::vector<Type> infer_find(std::span<const Type> operands, const Attributes&) {
  const Type& x = operands[0];
  const bool is_key = x.dtype == DType::String || x.dtype == DType::I64 || x.dtype == DType::F64;
  expect_operand(x, x.is_ranked_tensor() && is_key, "a tensor of strings, i64 or f64");
  expect_tensor(operands[1], x.dtype, 1);
  return {Type{DType::I64, x.shape}};
}

template <class Key>
Tensor find_all(const Tensor& x, const Tensor& keys, bool required) {
  Tensor result = Tensor::uninitialized(DType::I64, x.extents());
  const std::span<int64_t> positions = result.mutable_elements<int64_t>();
  for (size_t i = 0; i < positions.size(); ++i) {
    const Key& key = x.elements<Key>()[i];
    positions[i] = static_cast<int64_t>(position_of(keys.elements<Key>(), key));
    if (required && positions[i] == keys.size()) {
      throw Error(Kind::InvalidValue, fmt::format("'{}' is not among the {} known values",
                                                  printable(fmt::format("{}", key)), keys.size()));
    }
  }
  return result;
}

std::vector<RuntimeValue> run_find(const LibraryArguments& args) {
  const Tensor x = args.operands[0].tensor().aligned();
  const Tensor keys = checked_tensor(args.operands[1], x.dtype(), 1);
  const bool required = integer_attribute(args.attributes, "required", 0) != 0;
  if (x.dtype() == DType::String) return {find_all<std::string>(x, keys, required)};
  if (x.dtype() == DType::F64) return {find_all<double>(x, keys, required)};
  ONNXC_CHECK(x.dtype() == DType::I64);
  return {find_all<int64_t>(x, keys, required)};
}

// ---- count_ngrams

class NgramCounter {
 public:
  explicit NgramCounter(const LibraryArguments& args)
      : edges_(checked_tensor(args.operands[1], DType::I64, 1)),
        states_(checked_tensor(args.operands[2], DType::I64, 1)),
        columns_(checked_tensor(args.operands[3], DType::I64, 1)),
        weights_(checked_tensor(args.operands[4], DType::F32, 1)),
        max_skip_(integer_attribute(args.attributes, "max_skip")),
        adds_(integer_attribute(args.attributes, "add") != 0) {
    const int64_t count = edges_.size();
    check_tables(states_.size() == count && columns_.size() == count && weights_.size() == count);
  }

  void count(std::span<const int64_t> tokens, std::span<float> row,
             const RunContext& context) const {
    const int64_t length = std::ssize(tokens);
    for (int64_t first = 0; first < length; ++first) {
      // A single token counts once, whatever the skips.
      const std::optional<int64_t> start = advance(0, tokens[first], row);
      if (!start) continue;
      context.check_interruption();
      for (int64_t skip = 0; skip <= max_skip_ && first + skip + 1 < length; ++skip) {
        std::optional<int64_t> state = start;
        for (int64_t at = first + skip + 1; state && at < length; at += skip + 1)
          state = advance(*state, tokens[at], row);
      }
    }
  }

 private:
  // Follows an edge of the trie, if there is one, and counts the n-gram that it completes.
  std::optional<int64_t> advance(int64_t state, int64_t token, std::span<float> row) const {
    const std::span<const int64_t> edges = edges_.elements<int64_t>();
    const size_t edge = position_of(edges, trie_edge(state, token));
    if (edge == edges.size()) return std::nullopt;
    if (const int64_t column = columns_.elements<int64_t>()[edge]; column != kNoColumn) {
      check_tables(column >= 0 && column < std::ssize(row));
      row[column] = (adds_ ? row[column] : 0) + weights_.elements<float>()[edge];
    }
    return states_.elements<int64_t>()[edge];
  }

  Tensor edges_;
  Tensor states_;
  Tensor columns_;
  Tensor weights_;
  int64_t max_skip_;
  bool adds_;
};

std::vector<Type> infer_ngrams(std::span<const Type> operands, const Attributes& attributes) {
  expect_tensor(operands[0], DType::I64, 2);
  return {Type{DType::F32, {operands[0].shape[0], integer_attribute(attributes, "width")}}};
}

std::vector<RuntimeValue> run_ngrams(const LibraryArguments& args) {
  const Tensor tokens = checked_tensor(args.operands[0], DType::I64, 2);
  const NgramCounter counter(args);
  const int64_t rows = tokens.extents()[0];
  const int64_t length = tokens.extents()[1];
  const int64_t width = integer_attribute(args.attributes, "width");
  Tensor result = Tensor::zeros(DType::F32, {rows, width});
  for (int64_t row = 0; row < rows && length > 0; ++row) {
    counter.count(tokens.elements<int64_t>().subspan(row * length, length),
                  result.mutable_elements<float>().subspan(row * width, width), args.context);
  }
  return {result};
}

constexpr LibraryKernel kKernels[] = {
    {"count_ngrams", 5, 5, infer_ngrams, run_ngrams},
    {"find_keys", 2, 2, infer_find, run_find},
};

}  // namespace

std::span<const LibraryKernel> lookup_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
