// Small codes that are stored several to a word, and quantized blocks.
#include <fmt/core.h>

#include <bit>
#include <limits>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "ir/library/library.h"
#include "ir/library/tables.h"

namespace onnxc::frontend {
namespace {

constexpr TypeSet kCodes("u8", {DType::U8});
constexpr TypeSet kWords("u8 or u32", {DType::U8, DType::U32});

// A group of codes is stored as the digits of one number, the lowest first.
struct Grouping {
  int64_t radix;
  Integers place_values;
  int64_t width;  // Of a stored group, in bits.

  int64_t size() const { return std::ssize(place_values); }
  Dim words_for(Dim codes, DType word) const {
    return ceil_divide(ceil_divide(codes, size()) * width, bit_width(word));
  }
  Value place_value_list(Graph& graph) const {
    return constant(graph, Tensor::of_integers(DType::U64, {size()}, place_values));
  }
};

Grouping grouping_of(const Node& node) {
  if (node.has("bits")) {
    if (node.has("radix") || node.has("group_size"))
      Node::reject("bits", "excludes 'radix' and 'group_size'");
    const int64_t bits = node.positive("bits");
    if (bits > 8) Node::reject("bits", "must be from 1 to 8");
    return {int64_t{1} << bits, {1}, bits};
  }
  const int64_t radix = node.integer("radix");
  if (radix < 2 || radix > 256) Node::reject("radix", "must be from 2 to 256");
  Integers place_values;
  int64_t power = 1;
  for (int64_t left = node.positive("group_size"); left > 0; --left) {
    if (power > std::numeric_limits<int64_t>::max() / radix)
      Node::reject("group_size", "is too large for a group to fit in 63 bits");
    place_values.push_back(power);
    power *= radix;
  }
  return {radix, place_values,
          static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(power - 1)))};
}

Value remainder(Value x, int64_t divisor) {
  return binary(BinaryOp::Remainder, x, dim_like(x, divisor));
}

// Reads an axis as a stream of fields of `from` bits and then zeros, and gives as u64 the fields of
// `to` bits that have the given numbers.
Value cut_fields(Value x, int axis, int64_t from, int64_t to, Value numbers) {
  const auto along = [&](Value vector) { return along_axis(vector, axis, x.rank()); };
  const Value first_bit = numbers * dim_like(numbers, to);
  const Value first = first_bit / dim_like(numbers, from);
  const Value skipped = along(cast(remainder(first_bit, from), DType::U64));
  const Value last = dim_like(numbers, x.dim(axis) - 1);
  Value fields = binary(BinaryOp::ShiftRight, cast(take(x, first, axis), DType::U64), skipped);
  for (int64_t i = 1; from % to != 0 && (i - 1) * from + 1 < to; ++i) {
    const Value next = first + dim_like(first, i);
    const Value read = cast(take(x, minimum(next, last), axis), DType::U64);
    const Value shifted = binary(BinaryOp::ShiftLeft, read, dim_like(skipped, i * from) - skipped);
    fields = select(along(next <= last), fields | shifted, fields);
  }
  return fields & dim_like(fields, static_cast<int64_t>((uint64_t{1} << to) - 1));
}

Value pack(Node& node) {
  const Value x = node.input(0, kCodes);
  const int axis = node.axis("axis", -1, x.rank());
  const DType word = node.dtype("output_type", DType::U8);
  if (!kWords.contains(word)) Node::reject("output_type", "must be u8 or u32");
  const Grouping grouping = grouping_of(node);
  Shape shape = x.shape();
  shape[axis] = ceil_divide(x.dim(axis), grouping.size());
  shape.insert(shape.begin() + axis + 1, grouping.size());
  const Value digits = reshape(with_length(x, axis, shape[axis] * grouping.size()), shape);
  const Value worth = along_axis(grouping.place_value_list(node.graph()), axis + 1, digits.rank());
  const Value groups =
      squeeze(reduce_sum(cast(digits, DType::U64) * worth, {axis + 1}), {axis + 1});
  const Value words = iota(node.graph(), grouping.words_for(x.dim(axis), word));
  return cast(cut_fields(groups, axis, grouping.width, bit_width(word), words), word);
}

Value unpack(Node& node) {
  const Value x = node.input(0, kWords);
  const int axis = node.axis("axis", -1, x.rank());
  const Grouping grouping = grouping_of(node);
  const Dim count = node.dim_of(node.scalar_input(1, kIndices));
  node.require(at_least(count, 0), Kind::InvalidValue, "there cannot be {} codes", count);
  const Dim words = grouping.words_for(count, x.dtype());
  node.require(equal(x.dim(axis), words), Kind::ShapeMismatch,
               "{} codes take {} words, but axis {} of {} has {}", count, words, axis, x,
               x.dim(axis));
  const Value code = iota(node.graph(), count);
  const Value groups = cut_fields(x, axis, bit_width(x.dtype()), grouping.width,
                                  code / dim_like(code, grouping.size()));
  if (grouping.size() == 1) return cast(groups, DType::U8);
  const Value worth =
      take(grouping.place_value_list(node.graph()), remainder(code, grouping.size()), 0);
  return cast(remainder(groups / along_axis(worth, axis, x.rank()), grouping.radix), DType::U8);
}

Value dequantize_packed(Node& node) {
  const Value x = node.input_of_rank(0, 1, kCodes);
  const std::string name(node.text("format"));
  const BlockFormat& format = block_format(name);
  const Integers& extents = node.integers("shape");
  const int64_t blocks = element_count(extents) / format.elements;
  if (extents.empty() || extents.back() % format.elements != 0)
    Node::reject("shape", fmt::format("must end in a multiple of {}", format.elements));
  const DType dtype = node.dtype("output_dtype", DType::F32);
  if (!kFloats.contains(dtype)) Node::reject("output_dtype", "must be f16, bf16, f32 or f64");
  const Shape shape = to_shape(extents);
  const Dim bytes = Dim(blocks) * format.bytes;
  node.require(equal(x.dim(0), bytes), Kind::ShapeMismatch, "{} in {} takes {} bytes, not {}",
               shape, name, bytes, x.dim(0));
  const Value stored = reshape(x, {blocks, format.bytes});
  const Value numbers = call_library(node.graph(), "decode_blocks", {&stored, 1},
                                     {{"format", Tensor::of_strings({}, {name})}})[0];
  return cast(reshape(numbers, shape), dtype);
}

}  // namespace

constexpr Family kPackingOperators = {
    {"DequantizePacked", 29, 1, 1, dequantize_packed},
    {"Pack", 29, 1, 1, pack},
    {"Unpack", 29, 2, 2, unpack},
};

}  // namespace onnxc::frontend
