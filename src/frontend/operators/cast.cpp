// Changes of element type.
#include "frontend/importer/node.h"
#include "frontend/operators/families.h"

namespace onnxc::frontend {
namespace {

Value convert(const Node& node, DType dtype) {
  using Round = Narrowing::Round;
  const std::string_view mode = node.choice("round_mode", {"up", "down", "nearest"});
  Narrowing narrowing = {.saturate = node.flag("saturate", true)};
  if (mode != "up") narrowing.exponent = mode == "down" ? Round::Down : Round::Nearest;
  return cast(node.input(0), dtype, narrowing);
}

Value cast_to(Node& node) { return convert(node, node.dtype("to")); }
Value cast_like(Node& node) { return convert(node, node.operand(1).dtype()); }
Value cast_bits(Node& node) { return bitcast(node.input(0), node.dtype("to")); }

constexpr Operator kOperators[] = {
    {"BitCast", 26, 1, 1, cast_bits},
    {"Cast", 1, 1, 1, cast_to},
    {"CastLike", 15, 2, 2, cast_like},
};

}  // namespace

std::span<const Operator> cast_operators() { return kOperators; }

}  // namespace onnxc::frontend
