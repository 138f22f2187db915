// Images: decoding them, moving their pixels, and choosing among the boxes of a detector.
#include "frontend/importer/node.h"
#include "frontend/operators/families.h"
#include "frontend/operators/shared/formulas.h"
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
  const Value rgb = call_library(node.graph(), "decode_image", {&file, 1})[0];
  if (format == "BGR") return slice(rgb, 2, 2, 3, -1);
  return format == "Grayscale" ? to_grey(rgb) : rgb;
}

Dim block_side(const Node& node) {
  constexpr int64_t kMaxSide = int64_t{1} << 24;  // Its square is an extent.
  const int64_t side = node.positive("blocksize");
  if (side > kMaxSide) Node::reject("blocksize", "is larger than any image");
  return side;
}

bool channels_vary_fastest(const Node& node) {
  return node.choice("mode", {"DCR", "CRD"}) == "DCR";
}

Value depth_to_space(Node& node) {
  const Value x = node.input_of_rank(0, 4);
  const auto [n, depth, h, w] = node.dims<4>(x);
  const Dim side = block_side(node);
  node.require(divides(side * side, depth), Kind::ShapeMismatch,
               "cannot make blocks of {}x{} from {} channels", side, side, depth);
  const Dim c = depth / (side * side);
  const Value blocks = channels_vary_fastest(node)
                           ? transpose(reshape(x, {n, side, side, c, h, w}), {0, 3, 4, 1, 5, 2})
                           : transpose(reshape(x, {n, c, side, side, h, w}), {0, 1, 4, 2, 5, 3});
  return reshape(blocks, {n, c, h * side, w * side});
}

Value space_to_depth(Node& node) {
  const Value x = node.input_of_rank(0, 4);
  const auto [n, c, h, w] = node.dims<4>(x);
  const Dim side = block_side(node);
  node.require(divides(side, h) && divides(side, w), Kind::ShapeMismatch,
               "cannot cut a {}x{} image into blocks of {}", h, w, side);
  const Value blocks = reshape(x, {n, c, h / side, side, w / side, side});
  const Axes order = channels_vary_fastest(node) ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4};
  return reshape(transpose(blocks, order), {n, c * side * side, h / side, w / side});
}

// An odd difference leaves its extra element at the end.
Value center_crop_pad(Node& node) {
  Value x = node.input(0);
  const Axes axes = listed_axes(node, x.rank());
  const Shape sizes = sizes_input(node, 1, "shape", static_cast<int>(axes.size()));
  Shape shape = x.shape();
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = axes[i];
    const Dim kept = min(shape[axis], sizes[i]);
    const Dim added = max(sizes[i] - kept, 0);
    x = slice(x, axis, (shape[axis] - kept) / 2, kept);
    before[axis] = added / 2;
    after[axis] = max(added - before[axis], 0);
    shape[axis] = sizes[i];
  }
  return reshape(pad(x, zero_like(x), before, after), shape);
}

Value non_max_suppression(Node& node) {
  const auto scalar_or_zero = [&](int index, TypeSet types, DType dtype) {
    return node.has_input(index) ? cast(node.scalar_input(index, types), dtype)
                                 : scalar(node.graph(), dtype, 0);
  };
  const Value boxes = node.input_of_rank(0, 3, kFloats);
  const Value scores = node.input_of_rank(1, 3, kFloats);
  node.require(equal(boxes.dim(2), 4), Kind::ShapeMismatch,
               "a box has 4 coordinates, but the boxes are {}", boxes);
  node.require(equal(boxes.dim(0), scores.dim(0)) && equal(boxes.dim(1), scores.dim(2)),
               Kind::ShapeMismatch, "the scores {} do not match the boxes {}", scores, boxes);
  const int64_t centred = node.integer("center_point_box", 0);
  if (centred != 0 && centred != 1) Node::reject("center_point_box", "must be 0 or 1");
  Values operands = {cast(boxes, DType::F32), cast(scores, DType::F32),
                     scalar_or_zero(2, kIndices, DType::I64),
                     scalar_or_zero(3, kFloats, DType::F32)};
  if (node.has_input(4)) operands.push_back(cast(node.scalar_input(4, kFloats), DType::F32));
  return call_library(node.graph(), "suppress_boxes", operands, {attribute("centred", centred)})[0];
}

}  // namespace

constexpr Family kImageOperators = {
    {"CenterCropPad", 18, 2, 2, center_crop_pad},
    {"DepthToSpace", 1, 1, 1, depth_to_space},
    {"ImageDecoder", 20, 1, 1, image_decoder},
    {"NonMaxSuppression", 10, 2, 5, non_max_suppression},
    {"SpaceToDepth", 1, 1, 1, space_to_depth},
};

}  // namespace onnxc::frontend
