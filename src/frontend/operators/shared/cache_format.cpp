#include "frontend/operators/shared/cache_format.h"

#include "frontend/operators/shared/quantized.h"

namespace onnxc::frontend {
namespace {

constexpr TypeSet kCodes("i8, u8 or f8e4m3fn", {DType::I8, DType::U8, DType::F8E4M3FN});
constexpr int kNibbleOffset = 8;

Value packed(Value steps) {
  const Value shifted = unary(UnaryOp::Round, steps) + kNibbleOffset;
  const Value nibbles = minimum(maximum(shifted, 0), 15);
  const Dim bytes = steps.dim(3) / 2;
  return cast(slice(nibbles, 3, 0, bytes, 2) + slice(nibbles, 3, 1, bytes, 2) * 16, DType::U8);
}

Value unpacked(Value bytes) {
  const Value both = unsqueeze(cast(bytes, DType::F32), {4});
  const Value high = floor(both / 16);
  const Value nibbles = concat(Values{both - high * 16, high}, 4);
  return reshape(nibbles, {bytes.dim(0), bytes.dim(1), bytes.dim(2), bytes.dim(3) * 2}) -
         kNibbleOffset;
}

}  // namespace

CacheFormat::CacheFormat(const Node& node, Value heads, std::string_view mode, int past, int scale)
    : real_(heads.dtype()) {
  const std::string_view kind = node.choice(mode, {"NONE", "PER_TENSOR", "PER_CHANNEL"});
  if (kind == "NONE") return;
  if (!node.has_input(past) || !node.has_input(scale))
    Node::reject(mode, "asks for a quantised cache, which needs a past and a scale");
  stored_ = node.input_of_rank(past, 4, kCodes).dtype();
  const bool nibbles = stored_ == DType::U8;
  if ((node.integer("kv_cache_bit_width", 8) == 4) != nibbles)
    Node::reject("kv_cache_bit_width", "must be 4 for a cache of u8, and 8 for any other");
  node.require(divides(nibbles ? 2 : 1, heads.dim(3)), Kind::ShapeMismatch,
               "heads of width {} do not fill whole bytes", heads.dim(3));

  const Value given = cast(node.input(scale, kFloats), DType::F32);
  const Shape shape = kind == "PER_TENSOR" ? Shape() : Shape{heads.dim(1), 1, heads.dim(3)};
  node.require(equal(product(given.shape()), product(shape)), Kind::ShapeMismatch,
               "the {} scale {} does not fit the heads {}", kind, given, heads);
  scale_ = reshape(given, shape);
}

Value CacheFormat::encode(Value heads) const {
  if (!scale_) return heads;
  const Value steps = cast(heads, DType::F32) / scale_;
  if (stored_ == DType::U8) return packed(steps);
  if (stored_ == DType::I8) return saturate_to(unary(UnaryOp::Round, steps), stored_);
  return cast(steps, stored_, {.saturate = true});
}

Value CacheFormat::decode(Value stored) const {
  if (!scale_) return stored;
  const Value steps = stored_ == DType::U8 ? unpacked(stored) : cast(stored, DType::F32);
  return cast(steps * scale_, real_);
}

}  // namespace onnxc::frontend
