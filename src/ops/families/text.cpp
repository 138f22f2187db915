// Operators on strings.
#include "kernels/library.h"
#include "ops/families/families.h"
#include "ops/node.h"

namespace onnxc {
namespace {

Values string_concat(Node& node) {
  const Value a = node.input(0, kStrings);
  const Value b = node.input(1, kStrings);
  const Shape shapes[] = {a.shape(), b.shape()};
  const Shape shape = broadcast_shapes(node.graph(), shapes);
  return call_kernel(node.graph(), "string_concat",
                     Values{broadcast_to(a, shape), broadcast_to(b, shape)});
}

constexpr Operator kOperators[] = {
    {"StringConcat", 20, 2, 2, string_concat},
};

}  // namespace

std::span<const Operator> text_operators() { return kOperators; }

}  // namespace onnxc
