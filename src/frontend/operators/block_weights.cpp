// MatMulNBits and GatherBlockQuantized: weights that are quantized in blocks, and stay packed.
#include <memory>

#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
#include "frontend/operators/shared/quantized.h"

namespace onnxc::frontend {
namespace {

constexpr TypeSet kPacked("u8", {DType::U8});
constexpr TypeSet kZeroPoints("u8 or floats", kPacked, kFloats);
constexpr TypeSet kTableTypes("i4, u4, u8 or floats of up to 8 bits", kTinyFloats,
                              {"", {DType::I4, DType::U4, DType::U8}});

// The type of the values that the node packs into bytes.
DType packed_type(const Node& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits == 2) return DType::U2;
  if (bits == 4) return DType::U4;
  if (bits != 8) Node::reject("bits", "must be 2, 4 or 8");
  return DType::U8;
}

int64_t per_byte(DType dtype) { return 8 / bit_width(dtype); }

Value default_zero_point(Graph& graph, DType dtype) {
  return scalar(graph, DType::F32, 1 << (bit_width(dtype) - 1));
}

// The storage of `tensor`, read as another type.
Value reinterpreted(Graph& graph, const Tensor& tensor, DType dtype, const Shape& shape) {
  const auto owner = std::make_shared<const Tensor>(tensor);
  return constant(graph,
                  Tensor::borrow(dtype, Type{dtype, shape}.extents(), owner->bytes(), owner));
}

// The values in the bytes along the last axis, the low bits first.
Value unpacked(Value bytes, DType dtype) {
  if (bit_width(dtype) == 8) return bytes;
  const int bits = bit_width(dtype);
  const Value words = unsqueeze(cast(bytes, DType::I32), {bytes.rank()});
  const Value places = cast(iota(bytes.graph(), per_byte(dtype)), DType::I32) * bits;
  Value fields = binary(BinaryOp::ShiftRight, words, places) & scalar_like(words, (1 << bits) - 1);
  if (is_signed_integer(dtype))
    fields = select(fields < (1 << (bits - 1)), fields, fields - (1 << bits));
  Shape shape = bytes.shape();
  shape.back() = shape.back() * per_byte(dtype);
  return reshape(fields, shape);
}

// ---- MatMulNBits

// Older models store their operands flat, so only the number of elements counts.
Value stored_as(const Node& node, int index, const Shape& shape, TypeSet types) {
  const Value x = node.input(index, types);
  node.require(equal(product(x.shape()), product(shape)), Kind::ShapeMismatch,
               "input {} is {}, but must have the shape {}", index, x, shape);
  return reshape(x, shape);
}

// [columns, blocks], or a scalar.
Value zero_points(const Node& node, Dim columns, Dim blocks) {
  const DType dtype = packed_type(node);
  if (!node.has_input(3)) return default_zero_point(node.graph(), dtype);
  if (is_float(node.input(3, kZeroPoints).dtype()))
    return cast(stored_as(node, 3, {columns, blocks}, kFloats), DType::F32);
  const Value bytes = stored_as(node, 3, {columns, ceil_divide(blocks, per_byte(dtype))}, kPacked);
  return cast(slice(unpacked(bytes, dtype), 1, 0, blocks), DType::F32);
}

Value quantized_weights(const Node& node, Dim columns, Dim blocks, Dim block) {
  const DType dtype = packed_type(node);
  const Value bytes = stored_as(node, 1, {columns, blocks, block / per_byte(dtype)}, kPacked);
  const Shape shape = {columns, blocks * block};
  const std::optional<Tensor> known = node.constant(1);
  return known ? reinterpreted(node.graph(), *known, dtype, shape)
               : reshape(unpacked(bytes, dtype), shape);
}

// f32[columns, depth]
Value real_weights(const Node& node, Dim columns, Dim depth) {
  const int64_t block = node.positive("block_size");
  if (block % per_byte(packed_type(node)) != 0) Node::reject("block_size", "must fill whole bytes");
  const Dim blocks = ceil_divide(depth, block);
  const Value q = quantized_weights(node, columns, blocks, block);
  const Value scales = cast(stored_as(node, 2, {columns, blocks}, kFloats), DType::F32);
  Value zeros = zero_points(node, columns, blocks);
  if (!node.has_input(4))
    return slice(dequantize_blocks(node, q, zeros, scales, {1, block}), 1, 0, depth);

  // Each step of the depth names its own block.
  const Value listed = node.input_of_rank(4, 1, kIndices);
  node.require(equal(listed.dim(0), depth) || equal(listed.dim(0), q.dim(1)), Kind::ShapeMismatch,
               "the groups {} do not fit a depth of {}", listed, depth);
  const Value groups = slice(listed, 0, 0, depth);
  if (zeros.rank() > 0) zeros = take(zeros, groups, 1);
  return dequantize(slice(q, 1, 0, depth), zeros, take(scales, groups, 1));
}

Value weighted_rows(const Node& node, Value rows, Dim columns) {
  constexpr int64_t kInt8Accuracy = 4;
  Shape shape = rows.shape();
  shape.back() = columns;
  // Empty weights stand for a projection that is left out.
  if (product(node.input(1).shape()) == 0) return full(scalar_like(rows, 0), shape);
  const bool allows_int8 = node.integer("accuracy_level", 0) == kInt8Accuracy;
  return matmul(rows, transpose(real_weights(node, columns, node.positive("K")), {1, 0}),
                allows_int8 ? ComputeType::AllowInt8 : ComputeType::Full);
}

Value matmul_n_bits(Node& node) {
  if (node.flag("weight_prepacked"))
    Node::reject("weight_prepacked", "asks for the layout of a GPU");
  const Value a = node.input(0, kFloats);
  node.expect_rank_at_least(a, 1);
  node.require(equal(a.dim(-1), node.positive("K")), Kind::ShapeMismatch,
               "the rows of {} must have K = {} elements", a, node.positive("K"));
  const Dim columns = node.positive("N");
  Value y = weighted_rows(node, cast(a, DType::F32), columns);
  if (node.has_input(5)) y = y + cast(input_of_shape(node, 5, {columns}, kFloats), DType::F32);
  return cast(y, a.dtype());
}

// ---- GatherBlockQuantized

// `data` holds values of type `dtype`: several to an element along its last axis, if it is packed.
struct Table {
  Value data;
  DType dtype;
  Shape shape;  // In values.

  bool is_packed() const { return data.dtype() != dtype; }
  Value rows(Value indices, int axis) const {
    const Value taken = take(data, indices, axis);
    return is_packed() ? unpacked(taken, dtype) : taken;
  }
};

Table table_of(const Node& node, Value data, int gather_axis) {
  Table table = {data, data.dtype(), data.shape()};
  const bool gathers_last = gather_axis == data.rank() - 1;
  if (data.dtype() == DType::U8) {
    table.dtype = packed_type(node);
    table.shape.back() = data.dim(-1) * per_byte(table.dtype);
    if (table.is_packed() && gathers_last) Node::reject("gather_axis", "cannot be the packed axis");
    return table;
  }
  // Generated code gathers whole bytes.
  if (is_float(data.dtype()) || gathers_last || !divides(2, data.dim(-1)).proved()) return table;
  if (const std::optional<Tensor> known = node.constant(0)) {
    Shape halved = data.shape();
    halved.back() = halved.back() / 2;
    table.data = reinterpreted(node.graph(), *known, DType::U8, halved);
  }
  return table;
}

// The zero points that go with the scales of `shape` at `indices`, or a scalar.
Value gathered_zero_points(const Node& node, DType dtype, Shape shape, Value indices, int axis) {
  const bool in_bytes = node.input(0).dtype() == DType::U8;
  if (!node.has_input(3))
    return in_bytes ? default_zero_point(node.graph(), dtype) : scalar(node.graph(), DType::F32, 0);
  node.expect_same_dtype(node.input(0), node.input(3));
  if (!in_bytes || dtype == DType::U8) {
    const DType byte = is_signed_integer(dtype) ? DType::I8 : DType::U8;
    const Value all =
        input_of_shape(node, 3, shape, {"integers", {DType::I4, DType::U4, DType::U8}});
    return cast(take(cast(all, byte), indices, axis), DType::F32);
  }
  const Dim length = shape.back();
  shape.back() = ceil_divide(length, per_byte(dtype));
  const Value rows = unpacked(take(input_of_shape(node, 3, shape, kPacked), indices, axis), dtype);
  return cast(slice(rows, rows.rank() - 1, 0, length), DType::F32);
}

// The rows at indices that are within the table, as f32.
Value look_up(const Node& node, const Table& table, Value indices, int axis) {
  const int block_axis = node.axis("quantize_axis", 1, table.data.rank());
  const bool one_block = is_float(table.dtype) && node.integer("block_size", 128) == 0;
  const Dim block = one_block ? max(table.shape[block_axis], 1) : node.positive("block_size", 128);
  Shape shape = table.shape;
  shape[block_axis] = ceil_divide(shape[block_axis], block);
  const Value all_scales = is_float(table.dtype)
                               ? broadcast_to(fit_to(node, node.input(2, kFloats), shape), shape)
                               : input_of_shape(node, 2, shape, kFloats);
  const Value places = block_axis == axis ? indices / dim_like(indices, block) : indices;
  const Value scales = cast(take(all_scales, places, axis), DType::F32);
  const Value zeros = gathered_zero_points(node, table.dtype, shape, places, axis);
  const Value q = table.rows(indices, axis);
  if (block_axis == axis) return dequantize(q, zeros, scales);
  const int moved = block_axis < axis ? block_axis : block_axis + indices.rank() - 1;
  return dequantize_blocks(node, q, zeros, scales, {moved, block});
}

// Unlike in Gather, an index that is out of range gives zeros.
Value gather_block_quantized(Node& node) {
  const Value data = node.input(0, kTableTypes);
  const int axis = node.axis("gather_axis", 0, data.rank());
  const Value given = cast(node.input(1, kIndices), DType::I64);
  const Value size = dim_like(given, data.dim(axis));
  const Value indices = select(given < 0, given + size, given);
  const Value inside = (indices >= 0) & (indices < size);
  const Value safe = select(inside, indices, scalar_like(indices, 0));
  const Value rows = look_up(node, table_of(node, data, axis), safe, axis);
  const Value kept = unsqueeze(inside, axis_range(inside.rank(), rows.rank() - axis));
  return cast(select(kept, rows, scalar_like(rows, 0)), node.operand(2).dtype());
}

}  // namespace

constexpr Family kBlockWeightsOperators = {
    {"GatherBlockQuantized", 1, 3, 4, gather_block_quantized, kContribDomain},
    {"MatMulNBits", 1, 3, 6, matmul_n_bits, kContribDomain},
};

}  // namespace onnxc::frontend
