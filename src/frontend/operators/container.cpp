// Sequences and optionals. Their kernels check the operands.
#include "frontend/importer/node.h"
#include "frontend/operators/families.h"
#include "ir/library/library.h"
#include "ir/library/operands.h"

namespace onnxc::frontend {
namespace {

// On the operands that are given: those that are optional all come last.
Values call(const Node& node, std::string_view kernel, Attributes attributes = {}) {
  Values operands = {node.operand(0)};
  int count = node.input_count();
  while (!node.has_input(count - 1)) --count;
  for (int i = 1; i < count; ++i) operands.push_back(node.operand(i));
  return call_library(node.graph(), kernel, operands, std::move(attributes));
}

Values sequence_at(Node& node) { return call(node, "sequence_at"); }
Values sequence_construct(Node& node) { return call(node, "sequence_construct"); }
Values sequence_erase(Node& node) { return call(node, "sequence_erase"); }
Values sequence_insert(Node& node) { return call(node, "sequence_insert"); }
Values sequence_length(Node& node) { return call(node, "sequence_length"); }

Values sequence_empty(Node& node) {
  return call_library(node.graph(), "sequence_empty", {},
                      {attribute("dtype", node.dtype("dtype", DType::F32))});
}

Values split_to_sequence(Node& node) {
  return call(node, "split_to_sequence",
              {attribute("axis", node.integer("axis", 0)),
               attribute("keepdims", node.integer("keepdims", 1))});
}

Values concat_from_sequence(Node& node) {
  return call(node, "concat_from_sequence",
              {attribute("axis", node.integer("axis")),
               attribute("new_axis", node.integer("new_axis", 0))});
}

Values optional(Node& node) {
  if (node.has_input(0)) return call(node, "optional_wrap");
  const onnx::ValueType& type = node.value_type("type");
  const bool sequence = type.containers == std::vector{Container::Sequence};
  if (!type.dtype || !(sequence || type.containers.empty()))
    Node::reject("type", "must be that of a tensor or of a sequence of tensors");
  return call_library(node.graph(), "optional_none", {},
                      {attribute("dtype", *type.dtype), attribute("sequence", sequence ? 1 : 0)});
}

bool holds_optional(const Node& node) {
  return node.has_input(0) && is_container(node.operand(0).type(), Container::Optional);
}

Value optional_has_element(Node& node) {
  if (holds_optional(node)) return call(node, "optional_has")[0];
  return scalar(node.graph(), DType::Bool, node.has_input(0) ? 1 : 0);
}

Value optional_get_element(Node& node) {
  return holds_optional(node) ? call(node, "optional_get")[0] : node.operand(0);
}

}  // namespace

constexpr Family kContainerOperators = {
    {"ConcatFromSequence", 11, 1, 1, concat_from_sequence},
    {"Optional", 15, 0, 1, optional},
    {"OptionalGetElement", 15, 1, 1, optional_get_element},
    {"OptionalHasElement", 15, 0, 1, optional_has_element},
    {"SequenceAt", 11, 2, 2, sequence_at},
    {"SequenceConstruct", 11, 1, kVariadic, sequence_construct},
    {"SequenceEmpty", 11, 0, 0, sequence_empty},
    {"SequenceErase", 11, 1, 2, sequence_erase},
    {"SequenceInsert", 11, 2, 3, sequence_insert},
    {"SequenceLength", 11, 1, 1, sequence_length},
    {"SplitToSequence", 11, 1, 2, split_to_sequence},
};

}  // namespace onnxc::frontend
