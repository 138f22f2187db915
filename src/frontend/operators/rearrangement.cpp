// Operators that move the pixels of an image without computing on them.
#include "frontend/operators/families.h"
#include "frontend/operators/shared/lists.h"

namespace onnxc::frontend {
namespace {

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
  return reshape(pad(x, constant(node.graph(), Tensor::zeros(x.dtype(), {})), before, after),
                 shape);
}

constexpr Operator kOperators[] = {
    {"CenterCropPad", 18, 2, 2, center_crop_pad},
    {"DepthToSpace", 1, 1, 1, depth_to_space},
    {"SpaceToDepth", 1, 1, 1, space_to_depth},
};

}  // namespace

std::span<const Operator> rearrangement_operators() { return kOperators; }

}  // namespace onnxc::frontend
