#include "ort/partition.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "frontend/importer/import.h"
#include "frontend/importer/node_order.h"

namespace onnxc::ort {
namespace {

using Group = std::vector<size_t>;

// What is wrong in any other way is for the compile to report, not for the CPU provider to hide.
bool is_unsupported(Kind kind) {
  return kind == Kind::UnsupportedOperator || kind == Kind::UnsupportedOpset ||
         kind == Kind::UnsupportedType;
}

class Partitioner {
 public:
  Partitioner(const onnx::Model& model, std::vector<std::string> reasons, PartitionRules rules)
      : model_(model),
        nodes_(model.graph.nodes),
        catalog_(model),
        rules_(rules),
        reasons_(std::move(reasons)) {
    for (const auto& [name, type] : model.graph.value_info) types_[name] = &type;
    for (const auto& [name, tensor] : model.graph.initializers) constants_[name] = &tensor;
    for (const onnx::ValueInfo& output : model.graph.outputs) results_.insert(output.name);
    for (size_t node = 0; node < nodes_.size(); ++node) {
      std::vector<std::string_view>& reads =
          reads_.emplace_back(frontend::captured_names(nodes_[node]));
      reads.insert(reads.end(), nodes_[node].inputs.begin(), nodes_[node].inputs.end());
      std::erase(reads, "");
      for (const std::string_view name : reads) readers_[name].push_back(node);
      for (const std::string& name : nodes_[node].outputs) writers_[name] = node;
      if (is_taken(node)) reasons_[node] = why_unknown(nodes_[node], catalog_);
    }
  }

  // Leaving a node out moves the borders, which may leave out others.
  Partition run() && {
    while (true) {
      leave_quantised_groups();
      assign_levels();
      if (leave_containers_at_borders() || (rules_.cpu_fallback && leave_glances_at_sequences()))
        continue;
      std::vector<Group> groups = group_by_level();
      if (!rules_.gives_captures && leave_starved_bodies(groups)) continue;
      if (!leave_undefinable(groups)) return {std::move(groups), std::move(reasons_)};
    }
  }

 private:
  bool is_taken(size_t node) const { return reasons_[node].empty(); }
  bool is(size_t node, std::string_view op_type) const { return nodes_[node].op_type == op_type; }

  std::optional<size_t> writer_of(std::string_view name) const {
    const auto found = writers_.find(name);
    return found == writers_.end() ? std::nullopt : std::optional(found->second);
  }

  std::span<const size_t> readers_of(std::string_view name) const {
    const auto found = readers_.find(name);
    return found == readers_.end() ? std::span<const size_t>() : found->second;
  }

  bool leaves_group(size_t node, std::string_view output) const {
    const std::span<const size_t> readers = readers_of(output);
    return results_.contains(output) || std::any_of(readers.begin(), readers.end(), [&](size_t r) {
             return !is_taken(r) || levels_[r] != levels_[node];
           });
  }

  void leave_quantised_groups() {
    for (size_t node = 0; node < nodes_.size(); ++node) {
      if (is_taken(node) || is(node, "QuantizeLinear") || is(node, "DequantizeLinear")) continue;
      Group members;
      for (const std::string& input : nodes_[node].inputs) {
        const std::optional<size_t> writer = writer_of(input);
        if (writer && is(*writer, "DequantizeLinear") && readers_of(input).size() == 1)
          members.push_back(*writer);
      }
      if (members.empty()) continue;
      for (const std::string& output : nodes_[node].outputs) {
        for (const size_t reader : readers_of(output))
          if (is(reader, "QuantizeLinear")) members.push_back(reader);
      }
      for (const size_t member : members) {
        reasons_[member] = fmt::format("it is in the quantised group of '{}'",
                                       frontend::source_of(nodes_[node], {}).name);
      }
    }
  }

  // A node's level counts the times that a path to it has left the provider and come back.
  void assign_levels() {
    levels_.assign(nodes_.size(), 0);
    std::vector<bool> is_constant(nodes_.size(), true);
    for (size_t node = 0; node < nodes_.size(); ++node) {
      levels_[node] = is_taken(node) ? 0 : -1;
      for (const std::string_view name : reads_[node]) {
        const std::optional<size_t> writer = writer_of(name);
        if (writer ? !is_constant[*writer] : !constants_.contains(name)) is_constant[node] = false;
        if (!writer) continue;
        const bool returns = is_taken(node) && !is_taken(*writer);
        levels_[node] = std::max(levels_[node], levels_[*writer] + (returns ? 1 : 0));
      }
    }
    for (size_t node = nodes_.size(); node-- > 0;)
      if (is_taken(node) && (is_constant[node] || is(node, "DequantizeLinear"))) sink(node);
  }

  // To its first reader, for which it is then a constant or an integer operand.
  void sink(size_t node) {
    std::optional<int> first;
    for (const std::string& output : nodes_[node].outputs) {
      for (const size_t reader : readers_of(output))
        first = std::min(first.value_or(levels_[reader]), levels_[reader]);
    }
    levels_[node] = first.value_or(levels_[node]);
  }

  bool leave_containers_at_borders() {
    bool changed = false;
    for (size_t node = nodes_.size(); node-- > 0;) {
      for (const std::string& output : nodes_[node].outputs) {
        if (!is_taken(node) || output.empty() || types_.at(output)->containers.empty() ||
            !leaves_group(node, output))
          continue;
        reasons_[node] = fmt::format(
            "its output '{}' is needed outside, and a provider can hand "
            "over only tensors",
            output);
        changed = true;
      }
    }
    return changed;
  }

  // These touch one item at most, and a provider can get at a sequence only by copying all of it.
  bool leave_glances_at_sequences() {
    bool changed = false;
    for (size_t node = 0; node < nodes_.size(); ++node) {
      const bool glances = is(node, "SequenceAt") || is(node, "SequenceErase") ||
                           is(node, "SequenceInsert") || is(node, "SequenceLength");
      if (!glances || !is_taken(node) || reads_[node].empty()) continue;
      const std::string_view sequence = reads_[node].front();
      if (const auto writer = writer_of(sequence); writer && is_taken(*writer)) continue;
      reasons_[node] = fmt::format("a provider would have to copy all of sequence '{}'", sequence);
      changed = true;
    }
    return changed;
  }

  std::vector<Group> group_by_level() const {
    std::map<int, Group> by_level;
    for (size_t node = 0; node < nodes_.size(); ++node)
      if (is_taken(node)) by_level[levels_[node]].push_back(node);
    std::vector<Group> groups;
    for (auto& [level, group] : by_level) groups.push_back(std::move(group));
    return groups;
  }

  // Its nodes are named by their numbers.
  onnx::Model model_of(const Group& group) const {
    onnx::Model part = {.ir_version = model_.ir_version, .opsets = model_.opsets};
    std::unordered_set<std::string_view> defined;
    for (const size_t node : group) {
      for (const std::string_view name : reads_[node]) {
        if (!defined.insert(name).second) continue;
        if (constants_.contains(name)) {
          part.graph.initializers.push_back({std::string(name), *constants_.at(name)});
        } else if (types_.contains(name)) {
          part.graph.inputs.push_back({std::string(name), *types_.at(name)});
        }
      }
      part.graph.nodes.push_back(nodes_[node]);
      part.graph.nodes.back().name = fmt::format("#{}", node);
      defined.insert(nodes_[node].outputs.begin(), nodes_[node].outputs.end());
    }
    return part;
  }

  bool leave_starved_bodies(const std::vector<Group>& groups) {
    bool changed = false;
    for (const Group& group : groups) {
      std::unordered_set<std::string_view> at_hand;
      for (const size_t node : group) {
        at_hand.insert(nodes_[node].inputs.begin(), nodes_[node].inputs.end());
        at_hand.insert(nodes_[node].outputs.begin(), nodes_[node].outputs.end());
      }
      for (const size_t node : group) {
        for (const std::string_view name : reads_[node]) {
          if (at_hand.contains(name) || constants_.contains(name)) continue;
          reasons_[node] = fmt::format("this ONNX Runtime would not pass '{}' to its body", name);
          changed = true;
        }
      }
    }
    return changed;
  }

  bool leave_undefinable(const std::vector<Group>& groups) {
    bool changed = false;
    for (const Group& group : groups) {
      try {
        frontend::import_model(model_of(group), {});
      } catch (const Error& error) {
        for (const Diagnostic& found : error.diagnostics()) {
          for (const size_t node : group) {
            if (!is_unsupported(found.kind) || found.node.name != fmt::format("#{}", node))
              continue;
            reasons_[node] = found.message;
            changed = true;
          }
        }
      }
    }
    return changed;
  }

  const onnx::Model& model_;
  const std::vector<onnx::Node>& nodes_;
  frontend::Catalog catalog_;
  PartitionRules rules_;
  std::vector<std::string> reasons_;
  std::vector<int> levels_;
  std::vector<std::vector<std::string_view>> reads_;
  std::unordered_map<std::string_view, const onnx::ValueType*> types_;
  std::unordered_map<std::string_view, const Tensor*> constants_;
  std::unordered_map<std::string_view, size_t> writers_;
  std::unordered_map<std::string_view, std::vector<size_t>> readers_;
  std::unordered_set<std::string_view> results_;
};

}  // namespace

Partition partition(const onnx::Model& model, std::vector<std::string> reasons,
                    PartitionRules rules) {
  return Partitioner(model, std::move(reasons), rules).run();
}

std::string why_unknown(const onnx::Node& node, const frontend::Catalog& catalog) {
  const std::string_view domain = frontend::domain_name(node.domain);
  if (catalog.find(node, catalog.opsets()).builtin == nullptr)
    return fmt::format("onnxc has no operator {} in domain {}", node.op_type, domain);
  if (const int64_t opset = frontend::source_of(node, catalog.opsets()).opset;
      opset > frontend::newest_opset(node.domain))
    return fmt::format("opset {} of {} is newer than onnxc knows", opset, domain);
  for (const onnx::Attribute& attribute : node.attributes) {
    if (attribute.type == onnx::Attribute::Type::Undefined)
      return fmt::format("ONNX Runtime does not let a provider read attribute '{}'",
                         attribute.name);
  }
  for (const onnx::Graph* body : frontend::bodies_of(node)) {
    for (const onnx::Node& inner : body->nodes) {
      if (const std::string reason = why_unknown(inner, catalog); !reason.empty())
        return "in its body, " + reason;
    }
  }
  return {};
}

}  // namespace onnxc::ort
