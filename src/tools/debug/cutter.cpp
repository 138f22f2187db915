#include "tools/debug/cutter.h"

#include <numeric>

#include "frontend/importer/catalog.h"
#include "frontend/importer/node_order.h"

namespace onnxc::tools::debug {
namespace {

constexpr int64_t kFirstIrWithFreeInitializers = 4;  // Before it, each must also be an input.

bool contains(const NodeSet& nodes, int number) {
  return std::binary_search(nodes.begin(), nodes.end(), number);
}

bool is_named(const onnx::Node& node, const std::set<std::string>& names) {
  const std::string name = frontend::source_of(node, {}).name;
  const auto inside = names.lower_bound(name + '/');
  if (names.contains(name) ||
      (!node.domain.empty() && inside != names.end() && inside->starts_with(name + '/')))
    return true;
  for (const onnx::Graph* body : frontend::bodies_of(node)) {
    for (const onnx::Node& inner : body->nodes)
      if (is_named(inner, names)) return true;
  }
  return false;
}

std::vector<onnx::Function> functions_used(const onnx::Model& model, const onnx::Graph& graph) {
  std::vector<bool> used(model.functions.size());
  std::vector<const std::vector<onnx::Node>*> pending = {&graph.nodes};
  while (!pending.empty()) {
    const std::vector<onnx::Node>& nodes = *pending.back();
    pending.pop_back();
    for (const onnx::Node& node : nodes) {
      for (const onnx::Graph* body : frontend::bodies_of(node)) pending.push_back(&body->nodes);
      for (size_t i = 0; i < used.size(); ++i) {
        const onnx::Function& function = model.functions[i];
        if (used[i] || function.name != node.op_type || function.domain != node.domain) continue;
        used[i] = true;
        pending.push_back(&function.nodes);
      }
    }
  }
  std::vector<onnx::Function> functions;
  for (size_t i = 0; i < used.size(); ++i)
    if (used[i]) functions.push_back(model.functions[i]);
  return functions;
}

}  // namespace

NodeSet node_range(int begin, int end) {
  NodeSet nodes(end - begin);
  std::iota(nodes.begin(), nodes.end(), begin);
  return nodes;
}

Cutter::Cutter(const TestCase& whole) : whole_(whole) {
  const onnx::Graph& graph = whole.model.graph;
  for (const onnx::NamedTensor& initializer : graph.initializers) weights_.insert(initializer.name);
  for (const auto& [name, type] : graph.outputs) {
    outputs_.insert(name);
    declared_.emplace(name, &type);
  }
  for (const auto& [name, type] : graph.value_info) declared_.emplace(name, &type);
  for (const int index : frontend::order_nodes(graph).nodes) {
    const int number = size();
    const onnx::Node& node = *nodes_.emplace_back(&graph.nodes[index]);
    std::vector<std::string_view>& reads = reads_.emplace_back(frontend::captured_names(node));
    reads.insert(reads.begin(), node.inputs.begin(), node.inputs.end());
    std::erase(reads, "");
    for (const std::string_view name : reads) readers_[name].push_back(number);
    origins_.push_back(find_origin(number));
    for (const std::string& name : node.outputs) makers_.try_emplace(name, number);
  }
}

SourceNode Cutter::source(int number) const {
  frontend::Opsets opsets;
  for (const auto& [domain, version] : whole_.model.opsets) opsets.emplace(domain, version);
  return frontend::source_of(node(number), opsets);
}

NodeSet Cutter::nodes_named(const std::vector<std::string>& names) const {
  const std::set<std::string> wanted(names.begin(), names.end());
  NodeSet nodes = node_range(0, size());
  std::erase_if(nodes, [&](int number) { return !is_named(node(number), wanted); });
  return nodes;
}

NodeSet Cutter::around(const NodeSet& nodes, size_t count) const {
  std::set<int> all(nodes.begin(), nodes.end());
  std::vector<int> queue = nodes;
  for (size_t next = 0; next < queue.size(); ++next) {
    std::vector<int> near = with_makers({queue[next]});
    for (const std::string& name : node(queue[next]).outputs) {
      // A weight or a size that many nodes read does not bring them near.
      if (origin_of(name) == Origin::Data && readers_.contains(name))
        near.insert(near.end(), readers_.at(name).begin(), readers_.at(name).end());
    }
    for (const int number : near)
      if (all.size() < count && all.insert(number).second) queue.push_back(number);
  }
  return {all.begin(), all.end()};
}

NodeSet Cutter::with_makers(const NodeSet& nodes) const {
  std::set<int> all(nodes.begin(), nodes.end());
  for (const int number : nodes) {
    for (const std::string_view name : reads_[number])
      if (const std::optional<int> maker = maker_of(name)) all.insert(*maker);
  }
  return {all.begin(), all.end()};
}

NodeSet Cutter::without_dependants(const NodeSet& nodes, const NodeSet& removed) const {
  NodeSet rest;
  const auto is_gone = [&](std::string_view name) {
    const std::optional<int> maker = maker_of(name);
    return maker && !contains(rest, *maker);
  };
  for (const int number : nodes) {
    const std::vector<std::string_view>& reads = reads_[number];
    if (!contains(removed, number) && std::none_of(reads.begin(), reads.end(), is_gone))
      rest.push_back(number);
  }
  return rest;
}

bool Cutter::is_constant(const std::string& name) const {
  return origin_of(name) == Origin::Weights;
}

std::optional<int> Cutter::maker_of(std::string_view name) const {
  const auto found = makers_.find(name);
  return found == makers_.end() ? std::nullopt : std::optional(found->second);
}

Cutter::Origin Cutter::origin_of(std::string_view name) const {
  if (const std::optional<int> maker = maker_of(name)) return origins_[*maker];
  return weights_.contains(name) ? Origin::Weights : Origin::Data;
}

Cutter::Origin Cutter::find_origin(int number) const {
  const std::string& op_type = node(number).op_type;
  if (op_type.starts_with("Random")) return Origin::Data;
  Origin origin = Origin::Weights;
  for (const std::string_view name : reads_[number]) origin = std::max(origin, origin_of(name));
  return op_type == "Shape" || op_type == "Size" ? std::min(origin, Origin::Shapes) : origin;
}

NodeSet Cutter::with_missing_makers(const NodeSet& nodes, const Values& values) const {
  std::set<int> all(nodes.begin(), nodes.end());
  for (std::vector<int> pending = nodes; !pending.empty();) {
    const int number = pending.back();
    pending.pop_back();
    for (const std::string_view name : reads_[number]) {
      const auto value = values.find(std::string(name));
      if (value != values.end() && type_of(value->second)) continue;
      if (const std::optional<int> maker = maker_of(name); maker && all.insert(*maker).second)
        pending.push_back(*maker);
    }
  }
  return {all.begin(), all.end()};
}

Piece Cutter::cut(const NodeSet& nodes, const Values& values) const {
  return assemble(nodes, values, /*expose=*/false);
}

Piece Cutter::exposed(const NodeSet& nodes) const { return assemble(nodes, {}, /*expose=*/true); }

Piece Cutter::assemble(const NodeSet& wanted, const Values& values, bool expose) const {
  const onnx::Model& model = whole_.model;
  Piece piece = {{{.ir_version = model.ir_version,
                   .producer = model.producer,
                   .opsets = model.opsets,
                   .graph = {.name = model.graph.name}}},
                 with_missing_makers(wanted, values)};
  onnx::Graph& graph = piece.test_case.model.graph;
  for (const int number : piece.nodes) graph.nodes.push_back(node(number));

  const auto is_used = [&](const std::string& name) {
    return !name.empty() && (outputs_.contains(name) || readers_.contains(name));
  };
  const auto leaves_piece = [&](const std::string& name) {
    if (outputs_.contains(name)) return true;
    const NodeSet& readers = readers_.at(name);
    return std::any_of(readers.begin(), readers.end(),
                       [&](int reader) { return !contains(piece.nodes, reader); });
  };
  for (const int number : wanted) {
    const std::vector<std::string>& made = node(number).outputs;
    const bool dead = std::none_of(made.begin(), made.end(), is_used);
    for (const std::string& name : made) {
      if (is_used(name) ? expose || leaves_piece(name) : dead && !name.empty())
        graph.outputs.push_back({name, output_type(name, values)});
    }
  }
  add_sources(piece, values);
  piece.test_case.model.functions = functions_used(model, graph);
  return piece;
}

void Cutter::add_sources(Piece& piece, const Values& values) const {
  onnx::Graph& graph = piece.test_case.model.graph;
  std::set<std::string_view> read;
  for (const int number : piece.nodes) read.insert(reads_[number].begin(), reads_[number].end());
  for (const onnx::ValueInfo& input : whole_.model.graph.inputs) {
    if (!read.contains(input.name)) continue;
    graph.inputs.push_back(input);
    if (const auto given = whole_.inputs.find(input.name); given != whole_.inputs.end())
      piece.test_case.inputs.insert(*given);
  }
  for (const onnx::NamedTensor& initializer : whole_.model.graph.initializers)
    if (read.contains(initializer.name)) graph.initializers.push_back(initializer);

  for (const std::string_view view : read) {
    const std::optional<int> maker = maker_of(view);
    if (!maker || contains(piece.nodes, *maker)) continue;
    const std::string name(view);
    const RuntimeValue& value = values.at(name);
    const bool fixed = origins_[*maker] != Origin::Data && value.is_tensor();
    if (fixed) {
      graph.initializers.push_back({name, value.tensor()});
    } else {
      piece.test_case.inputs[name] = value;
    }
    if (!fixed || whole_.model.ir_version < kFirstIrWithFreeInitializers)
      graph.inputs.push_back({name, type_of(value).value_or(onnx::ValueType())});
  }
}

// The sizes stay open, since they may follow those of the inputs.
onnx::ValueType Cutter::output_type(const std::string& name, const Values& values) const {
  const auto value = values.find(name);
  std::optional<onnx::ValueType> type =
      value == values.end() ? std::nullopt : type_of(value->second);
  if (!type || outputs_.contains(name))
    return declared_.contains(name) ? *declared_.at(name) : onnx::ValueType();
  if (type->shape) type->shape->assign(type->shape->size(), {});
  return *type;
}

}  // namespace onnxc::tools::debug
