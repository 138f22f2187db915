// What object detectors do with their boxes.
#include "frontend/importer/node.h"
#include "frontend/operators/families.h"
#include "ir/library/library.h"

namespace onnxc::frontend {
namespace {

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
  return call_kernel(node.graph(), "suppress_boxes", operands, {attribute("centred", centred)})[0];
}

constexpr Operator kOperators[] = {
    {"NonMaxSuppression", 10, 2, 5, non_max_suppression},
};

}  // namespace

std::span<const Operator> detection_operators() { return kOperators; }

}  // namespace onnxc::frontend
