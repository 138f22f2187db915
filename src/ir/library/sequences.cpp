// Library kernels on sequences, whose items are shared and never copied, and on unranked tensors.
#include <fmt/core.h>

#include <limits>

#include "base/support/checked.h"
#include "base/support/limits.h"
#include "base/support/memory.h"
#include "base/tensor/stack.h"
#include "ir/builder.h"
#include "ir/library/families.h"
#include "ir/library/operands.h"

namespace onnxc::inline ir {
namespace {

void expect_sequence(const Type& type) {
  expect_operand(type, is_container(type, Container::Sequence), "a sequence");
}

void expect_integers(const Type& type) {
  expect_operand(type, type.is_tensor() && (type.dtype == DType::I32 || type.dtype == DType::I64),
                 "a tensor of i32 or i64");
}

// The type of a sequence once it holds an `item` too.
Type with_item(const Type& sequence, const Type& item) {
  expect_operand(item, item.dtype == sequence.dtype,
                 fmt::format("of the sequence's element type, {}", name_of(sequence.dtype)));
  constexpr int kNoInnerSymbols = std::numeric_limits<int>::max();
  return covering_type(sequence, container_of(Container::Sequence, item), kNoInnerSymbols);
}

// A position among `length` items, from the start. Only an insert may name the end.
int64_t position_in(const RuntimeValue& operand, int64_t length, bool end_allowed = false) {
  const Tensor& tensor = operand.tensor();
  if (tensor.size() != 1) {
    throw Error(Kind::ShapeMismatch,
                fmt::format("a position in a sequence is one number, not {}", describe(tensor)));
  }
  const int64_t position = tensor.to_integers()[0];
  const int64_t last = end_allowed ? length : length - 1;
  if (position >= -length && position <= last) return position < 0 ? position + length : position;
  throw Error({.kind = Kind::IndexOutOfRange,
               .message = fmt::format("position {} is out of range for a sequence of {} items",
                                      position, length),
               .found = fmt::format("position {}", position),
               .expected = last < 0 ? "" : fmt::format("{} to {}", -length, last)});
}

// With room for one more.
std::vector<RuntimeValue> copied(std::span<const RuntimeValue> items) {
  std::vector<RuntimeValue> copy;
  reserve_checked(copy, std::ssize(items) + 1);
  copy.assign(items.begin(), items.end());
  return copy;
}

std::vector<Type> infer_empty(std::span<const Type>, const Attributes& attributes) {
  return {bottom_container({Container::Sequence}, dtype_attribute(attributes, "dtype"))};
}

std::vector<Type> infer_construct(std::span<const Type> operands, const Attributes&) {
  Type sequence = container_of(Container::Sequence, operands[0]);
  for (const Type& item : operands.subspan(1)) sequence = with_item(sequence, item);
  return {sequence};
}

std::vector<RuntimeValue> run_construct(const LibraryArguments& args) {
  return {RuntimeValue::sequence({args.operands.begin(), args.operands.end()})};
}

std::vector<Type> infer_insert(std::span<const Type> operands, const Attributes&) {
  expect_sequence(operands[0]);
  if (operands.size() > 2) expect_integers(operands[2]);
  return {with_item(operands[0], operands[1])};
}

std::vector<RuntimeValue> run_insert(const LibraryArguments& args) {
  const std::span<const RuntimeValue> old = args.operands[0].items();
  const int64_t length = std::ssize(old);
  const int64_t position = args.operands.size() > 2
                               ? position_in(args.operands[2], length, /*end_allowed=*/true)
                               : length;
  if (position == length) return {args.operands[0].appended(args.operands[1])};
  std::vector<RuntimeValue> items = copied(old);
  items.insert(items.begin() + position, args.operands[1]);
  return {RuntimeValue::sequence(std::move(items))};
}

std::vector<Type> infer_at(std::span<const Type> operands, const Attributes&) {
  expect_sequence(operands[0]);
  expect_integers(operands[1]);
  return {item_of(operands[0])};
}

std::vector<RuntimeValue> run_at(const LibraryArguments& args) {
  const std::span<const RuntimeValue> items = args.operands[0].items();
  return {items[position_in(args.operands[1], std::ssize(items))]};
}

std::vector<Type> infer_erase(std::span<const Type> operands, const Attributes&) {
  expect_sequence(operands[0]);
  if (operands.size() > 1) expect_integers(operands[1]);
  return {operands[0]};
}

std::vector<RuntimeValue> run_erase(const LibraryArguments& args) {
  const std::span<const RuntimeValue> old = args.operands[0].items();
  if (old.empty()) throw Error(Kind::IndexOutOfRange, "cannot erase from an empty sequence");
  const int64_t length = std::ssize(old);
  std::vector<RuntimeValue> items = copied(old);
  items.erase(items.begin() +
              (args.operands.size() > 1 ? position_in(args.operands[1], length) : length - 1));
  return {RuntimeValue::sequence(std::move(items))};
}

std::vector<Type> infer_length(std::span<const Type> operands, const Attributes&) {
  expect_sequence(operands[0]);
  return {Type{DType::I64}};
}

std::vector<RuntimeValue> run_length(const LibraryArguments& args) {
  return {Tensor::of_integers(DType::I64, {}, {std::ssize(args.operands[0].items())})};
}

bool split_drops_axis(size_t operand_count, const Attributes& attributes) {
  return operand_count == 1 && integer_attribute(attributes, "keepdims", 1) == 0;
}

std::vector<Type> infer_split(std::span<const Type> operands, const Attributes& attributes) {
  Type item = operands[0];
  expect_operand(item, item.is_tensor(), "a tensor");
  if (operands.size() > 1) expect_integers(operands[1]);
  if (item.ranked) {
    const int axis = checked_axis(integer_attribute(attributes, "axis", 0), item.shape.size());
    item.shape[axis] = operands.size() > 1 ? kUnknownExtent : 1;
    if (split_drops_axis(operands.size(), attributes)) item.shape.erase(item.shape.begin() + axis);
  }
  return {container_of(Container::Sequence, item)};
}

std::vector<int64_t> even_lengths(int64_t extent, int64_t length) {
  if (length <= 0)
    throw Error(Kind::InvalidValue, fmt::format("cannot split into parts of {} elements", length));
  std::vector<int64_t> lengths;
  reserve_checked(lengths, (extent / length) + 1);
  lengths.assign(extent / length, length);
  if (extent % length != 0) lengths.push_back(extent % length);
  return lengths;
}

std::vector<int64_t> split_lengths(int64_t extent, const Tensor& split) {
  std::vector<int64_t> lengths = split.to_integers();
  if (split.rank() == 0) return even_lengths(extent, lengths[0]);
  if (split.rank() > 1) {
    throw Error(Kind::ShapeMismatch,
                fmt::format("'split' must be a scalar or a vector, not {}", describe(split)));
  }
  if (lengths.empty()) return even_lengths(extent, 1);  // As in ONNX Runtime.
  int64_t total = 0;
  for (const int64_t length : lengths) {
    if (length < 0)
      throw Error(Kind::InvalidValue, fmt::format("a part cannot have {} elements", length));
    total = saturating_add(total, length);
  }
  if (total != extent) {
    throw Error(Kind::ShapeMismatch,
                fmt::format("the parts add up to {} elements, but the axis has {}", total, extent));
  }
  return lengths;
}

Tensor part_of(const Tensor& x, int axis, int64_t start, int64_t length) {
  Extents extents = x.extents();
  extents[axis] = length;
  Tensor part = Tensor::uninitialized(x.dtype(), extents);
  if (part.size() == 0) return part;
  const int64_t inner = element_count(std::span(extents).subspan(axis + 1));
  const int64_t block = length * inner;
  for (int64_t i = 0; i < part.size() / block; ++i)
    copy_elements(part, i * block, x, ((i * x.extents()[axis]) + start) * inner, block);
  return part;
}

std::vector<RuntimeValue> run_split(const LibraryArguments& args) {
  const Tensor& x = args.operands[0].tensor();
  const int axis = checked_axis(integer_attribute(args.attributes, "axis", 0), x.rank());
  const int64_t extent = x.extents()[axis];
  const std::vector<int64_t> lengths = args.operands.size() > 1
                                           ? split_lengths(extent, args.operands[1].tensor())
                                           : even_lengths(extent, 1);
  const bool drops_axis = split_drops_axis(args.operands.size(), args.attributes);
  Extents without_axis = x.extents();
  without_axis.erase(without_axis.begin() + axis);

  std::vector<RuntimeValue> items;
  reserve_checked(items, std::ssize(lengths));
  int64_t start = 0;
  for (const int64_t length : lengths) {
    const Tensor part = part_of(x, axis, start, length);
    items.emplace_back(drops_axis ? part.reshaped(without_axis) : part);
    start += length;
  }
  return {RuntimeValue::sequence(std::move(items))};
}

std::vector<Type> infer_concat(std::span<const Type> operands, const Attributes& attributes) {
  expect_operand(operands[0], operands[0].containers == std::vector{Container::Sequence},
                 "a sequence of tensors");
  const int64_t axis = integer_attribute(attributes, "axis");
  Type result = item_of(operands[0]);
  if (!result.ranked) return {result};
  Shape& shape = result.shape;
  if (integer_attribute(attributes, "new_axis", 0) != 0) {
    shape.insert(shape.begin() + checked_axis(axis, shape.size() + 1), kUnknownExtent);
  } else {
    shape[checked_axis(axis, shape.size())] = kUnknownExtent;
  }
  return {result};
}

std::vector<RuntimeValue> run_concat(const LibraryArguments& args) {
  std::vector<Tensor> parts;
  for (const RuntimeValue& item : args.operands[0].items()) parts.push_back(item.tensor());
  if (parts.empty()) throw Error(Kind::InvalidValue, "cannot concatenate an empty sequence");
  const int64_t axis = integer_attribute(args.attributes, "axis");
  if (integer_attribute(args.attributes, "new_axis", 0) != 0)
    return {stack(parts, checked_axis(axis, parts[0].rank() + 1))};
  return {concatenate(parts, checked_axis(axis, parts[0].rank()))};
}

// Ends a stretch of unranked values without deferring the operator that follows.
std::vector<Type> infer_with_rank(std::span<const Type> operands, const Attributes& attributes) {
  expect_operand(operands[0], operands[0].is_tensor(), "a tensor");
  const int64_t rank = integer_attribute(attributes, "rank");
  if (rank < 0 || rank > kMaxRank)
    throw Error(Kind::LimitExceeded, fmt::format("a tensor cannot have rank {}", rank));
  return {Type{operands[0].dtype, Shape(rank, kUnknownExtent)}};
}

std::vector<RuntimeValue> run_with_rank(const LibraryArguments& args) {
  const Tensor& x = args.operands[0].tensor();
  const int64_t rank = integer_attribute(args.attributes, "rank");
  if (x.rank() == rank) return {x};
  if (rank == 0 && x.size() == 1) return {x.reshaped({})};
  throw Error(Kind::ShapeMismatch, fmt::format("{} must have rank {}", describe(x), rank));
}

constexpr LibraryKernel kKernels[] = {
    {"sequence_empty", 0, 0, infer_empty, run_construct},
    {"sequence_construct", 1, std::numeric_limits<size_t>::max(), infer_construct, run_construct},
    {"sequence_insert", 2, 3, infer_insert, run_insert},
    {"sequence_at", 2, 2, infer_at, run_at},
    {"sequence_erase", 1, 2, infer_erase, run_erase},
    {"sequence_length", 1, 1, infer_length, run_length},
    {"split_to_sequence", 1, 2, infer_split, run_split},
    {"concat_from_sequence", 1, 1, infer_concat, run_concat},
    {"with_rank", 1, 1, infer_with_rank, run_with_rank},
};

}  // namespace

std::span<const LibraryKernel> sequence_kernels() { return kKernels; }

}  // namespace onnxc::inline ir
