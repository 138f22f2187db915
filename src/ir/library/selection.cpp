// Library kernels that pick or sort elements: TopK, Unique and NonZero.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <numeric>

#include "ir/library/families.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

// Keys compare as the elements that they stand for. The two zeros are equal, and so are all NaNs,
// which come after every number.
using Key = uint64_t;
constexpr int64_t kChunk = 256;

template <class Bits, class Float>
Key float_key(Float x) {
  constexpr Bits kSign = Bits{1} << ((8 * sizeof(Bits)) - 1);
  const auto bits = std::bit_cast<Bits>(x);
  const Bits magnitude = bits & ~kSign;
  constexpr auto kInfinity = std::bit_cast<Bits>(std::numeric_limits<Float>::infinity());
  const Bits ordered = (bits & kSign) != 0 ? kSign - magnitude : kSign + magnitude;
  return magnitude > kInfinity ? std::numeric_limits<Bits>::max() : ordered;
}

Key key_of(float x) { return float_key<uint32_t>(x); }
Key key_of(double x) { return float_key<uint64_t>(x); }
Key key_of(int64_t x) { return static_cast<Key>(x) ^ (Key{1} << 63); }

template <class Wide>
void read_keys_as(const Tensor& x, int64_t first, std::span<Key> keys) {
  std::array<Wide, kChunk> row;
  read_row(x, first, std::span(row).first(keys.size()));
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = key_of(row[i]);
}

// At most kChunk of them.
void read_keys(const Tensor& x, int64_t first, std::span<Key> keys) {
  if (x.dtype() == DType::F64) {
    read_keys_as<double>(x, first, keys);
  } else if (is_float(x.dtype())) {
    read_keys_as<float>(x, first, keys);
  } else if (is_signed_integer(x.dtype())) {
    read_keys_as<int64_t>(x, first, keys);
  } else {
    read_row(x, first, keys);
  }
}

// ---- top_k

std::vector<Type> infer_top_k(std::span<const Type> operands, const Attributes&) {
  const Type& x = operands[0];
  expect_operand(
      x, x.is_ranked_tensor() && !x.shape.empty() && (is_float(x.dtype) || is_integer(x.dtype)),
      "rows of numbers");
  Shape shape = x.shape;
  shape.back() = size_in(operands[1]);
  return {Type{DType::I64, shape}};
}

struct Candidate {
  Key key;  // The smaller, the better.
  int64_t index;
  bool operator<(const Candidate& other) const {
    return key != other.key ? key < other.key : index < other.index;
  }
};

// Keeps the best `k` of a row in linear time. Whenever the pool is full it is cut down to them, and
// from then on only what beats the worst of them gets in.
class BestElements {
 public:
  BestElements(int64_t k, bool largest) : k_(k), flip_(largest ? ~Key{0} : 0) {}

  std::span<const Candidate> find(const Tensor& x, int64_t first, int64_t length) {
    pool_.clear();
    Key bar = std::numeric_limits<Key>::max();
    std::array<Key, kChunk> keys;
    for (int64_t start = 0; start < length; start += kChunk) {
      const int64_t count = std::min(kChunk, length - start);
      read_keys(x, first + start, std::span(keys).first(count));
      for (int64_t i = 0; i < count; ++i) {
        const Key key = keys[i] ^ flip_;
        if (key >= bar && start + i >= k_) continue;
        pool_.push_back({key, start + i});
        if (std::ssize(pool_) == 2 * k_) bar = cut();
      }
    }
    cut();
    std::sort(pool_.begin(), pool_.end());
    return pool_;
  }

 private:
  Key cut() {
    std::nth_element(pool_.begin(), pool_.begin() + k_ - 1, pool_.end());
    pool_.resize(k_);
    return pool_.back().key;
  }

  int64_t k_;
  Key flip_;
  std::vector<Candidate> pool_;
};

std::vector<RuntimeValue> run_top_k(const LibraryArguments& args) {
  const Tensor& x = args.operands[0].tensor();
  const int64_t k = size_in(args.operands[1]);
  Extents extents = x.extents();
  const int64_t length = std::exchange(extents.back(), k);
  if (k > length)
    throw Error(Kind::InvalidValue, fmt::format("k is {}, but there are {} elements", k, length));
  Tensor result = Tensor::uninitialized(DType::I64, extents);
  if (result.size() == 0) return {result};
  int64_t* next = result.mutable_elements<int64_t>().data();
  BestElements best(k, integer_attribute(args.attributes, "largest") != 0);
  for (int64_t first = 0; first < x.size(); first += length) {
    for (const Candidate& candidate : best.find(x, first, length)) *next++ = candidate.index;
  }
  return {result};
}

// ---- unique_rows

std::vector<Type> infer_unique_rows(std::span<const Type> operands, const Attributes&) {
  const Type& x = operands[0];
  expect_operand(x, x.is_ranked_tensor() && x.shape.size() == 2, "a matrix");
  return {Type{DType::I64, {2, kUnknownExtent}}, Type{DType::I64, {x.shape[0]}}};
}

std::vector<Key> string_keys(std::span<const std::string> strings) {
  std::vector<std::string_view> sorted(strings.begin(), strings.end());
  std::sort(sorted.begin(), sorted.end());
  std::vector<Key> keys;
  for (const std::string& text : strings)
    keys.push_back(std::lower_bound(sorted.begin(), sorted.end(), text) - sorted.begin());
  return keys;
}

// A complex number has two.
std::vector<Key> all_keys(Tensor x) {
  if (x.dtype() == DType::String) return string_keys(x.elements<std::string>());
  if (x.dtype() == DType::C64 || x.dtype() == DType::C128) {
    x = Tensor::borrow(x.dtype() == DType::C64 ? DType::F32 : DType::F64, {x.size(), 2}, x.bytes(),
                       std::make_shared<Tensor>(x));
  }
  std::vector<Key> keys(x.size());
  for (int64_t first = 0; first < x.size(); first += kChunk)
    read_keys(x, first, std::span(keys).subspan(first, std::min(kChunk, x.size() - first)));
  return keys;
}

// The groups of equal rows in ascending order, as parts of `order`. Each starts with its first row.
std::vector<std::span<const int64_t>> equal_rows(const Tensor& x, std::span<int64_t> order) {
  const std::vector<Key> keys = all_keys(x);
  const size_t width = order.empty() ? 0 : keys.size() / order.size();
  const auto less = [&](int64_t a, int64_t b) {
    const Key* left = keys.data() + (a * width);
    const Key* right = keys.data() + (b * width);
    return std::lexicographical_compare(left, left + width, right, right + width);
  };
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), less);
  std::vector<std::span<const int64_t>> groups;
  for (size_t start = 0, end = 1; end <= order.size(); ++end) {
    if (end < order.size() && !less(order[start], order[end])) continue;
    const std::span<int64_t> group = order.subspan(start, end - start);
    std::iter_swap(group.begin(), std::min_element(group.begin(), group.end()));
    groups.emplace_back(group);
    start = end;
  }
  return groups;
}

std::vector<RuntimeValue> run_unique_rows(const LibraryArguments& args) {
  const Tensor& x = args.operands[0].tensor();
  Tensor order = Tensor::uninitialized(DType::I64, {x.extents()[0]});
  std::vector<std::span<const int64_t>> groups = equal_rows(x, order.mutable_elements<int64_t>());
  if (integer_attribute(args.attributes, "sorted") == 0)
    std::sort(groups.begin(), groups.end(), [](auto a, auto b) { return a[0] < b[0]; });
  const int64_t count = std::ssize(groups);
  Tensor summary = Tensor::uninitialized(DType::I64, {2, count});
  Tensor group_of = Tensor::uninitialized(DType::I64, order.extents());
  for (int64_t i = 0; i < count; ++i) {
    summary.mutable_elements<int64_t>()[i] = groups[i][0];
    summary.mutable_elements<int64_t>()[count + i] = std::ssize(groups[i]);
    for (const int64_t row : groups[i]) group_of.mutable_elements<int64_t>()[row] = i;
  }
  return {summary, group_of};
}

std::vector<Type> infer_nonzero(std::span<const Type> operands, const Attributes&) {
  const Type& x = operands[0];
  expect_operand(x, x.is_tensor() && x.dtype != DType::C64 && x.dtype != DType::C128,
                 "a tensor of real numbers, bools or strings");
  // For a scalar the spec has no rows, and ONNX Runtime has one.
  const int64_t rows = x.ranked ? std::max<int64_t>(std::ssize(x.shape), 1) : kUnknownExtent;
  return {Type{DType::I64, {rows, kUnknownExtent}}};
}

std::vector<int64_t> nonzero_offsets(const Tensor& x) {
  std::vector<int64_t> offsets;
  if (x.dtype() == DType::String) {
    for (int64_t i = 0; i < x.size(); ++i) {
      if (!x.elements<std::string>()[i].empty()) offsets.push_back(i);
    }
    return offsets;
  }
  std::array<double, 512> row;
  for (int64_t first = 0; first < x.size(); first += std::ssize(row)) {
    const int64_t count = std::min<int64_t>(std::ssize(row), x.size() - first);
    read_row(x, first, std::span(row).first(count));
    for (int64_t i = 0; i < count; ++i) {
      if (row[i] != 0) offsets.push_back(first + i);
    }
  }
  return offsets;
}

std::vector<RuntimeValue> run_nonzero(const LibraryArguments& args) {
  const Tensor& x = args.operands[0].tensor();
  const Extents extents = x.rank() == 0 ? Extents{1} : x.extents();
  const std::vector<int64_t> offsets = nonzero_offsets(x);
  Tensor result = Tensor::uninitialized(DType::I64, {std::ssize(extents), std::ssize(offsets)});
  const std::span<int64_t> positions = result.mutable_elements<int64_t>();
  for (size_t i = 0; i < offsets.size(); ++i) {
    int64_t rest = offsets[i];
    for (size_t axis = extents.size(); axis-- > 0;) {
      positions[(axis * offsets.size()) + i] = rest % extents[axis];
      rest /= extents[axis];
    }
  }
  return {result};
}

constexpr LibraryKernel kKernels[] = {
    {"nonzero", 1, 1, infer_nonzero, run_nonzero},
    {"top_k", 2, 2, infer_top_k, run_top_k},
    {"unique_rows", 1, 1, infer_unique_rows, run_unique_rows},
};

}  // namespace

std::span<const LibraryKernel> selection_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
