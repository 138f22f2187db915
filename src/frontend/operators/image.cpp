// Image files.
#include "frontend/importer/node.h"
#include "frontend/operators/families.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

// The luma of BT.601, in 16-bit fixed point.
Value to_grey(Value rgb) {
  const auto channel = [&](int index) { return cast(slice(rgb, 2, index, 1), DType::I32); };
  const Value luma = (channel(0) * 19595) + (channel(1) * 38470) + (channel(2) * 7471);
  return cast((luma + 32768) / 65536, DType::U8);
}

Value image_decoder(Node& node) {
  const std::string_view format = node.choice("pixel_format", {"RGB", "BGR", "Grayscale"});
  const Value file = node.input_of_rank(0, 1, TypeSet("u8", {DType::U8}));
  const Value rgb = call_kernel(node.graph(), "decode_image", {&file, 1})[0];
  if (format == "BGR") return slice(rgb, 2, 2, 3, -1);
  return format == "Grayscale" ? to_grey(rgb) : rgb;
}

constexpr Operator kOperators[] = {
    {"ImageDecoder", 20, 1, 1, image_decoder},
};

}  // namespace

std::span<const Operator> image_operators() { return kOperators; }

}  // namespace onnxc::frontend
