// Prints and parses the statements that fused_graph.h lists.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "ir/text/literals.h"
#include "ir/text/scanner.h"
#include "ir/walk.h"
#include "opt/fused_graph.h"
#include "opt/offload/offload.h"

namespace onnxc::opt {
namespace {

bool is_guard(const Graph& graph, ValueId id) { return graph.at(id).op() == Op::Guard; }

std::string print_axes(const Axes& axes) {
  return text::print_list(axes, [](int axis) { return std::to_string(axis); });
}

class Parser {
 public:
  Parser(text::Scanner& scanner, const ValueNames& ids, FusedGraph& fused)
      : scanner_(scanner), ids_(ids), fused_(fused), graph_(*fused.graph) {}

  void run() {
    for (scanner_.skip_statement_ends(); !scanner_.at_end(); scanner_.skip_statement_ends()) {
      if (scanner_.accept_word("inlined")) {
        inlined();
      } else if (scanner_.accept_word("offload")) {
        offload();
      } else if (scanner_.accept_word("order")) {
        order();
      } else if (scanner_.accept_word("group")) {
        group();
      } else if (scanner_.accept_word("attention")) {
        attention();
      } else if (scanner_.accept_word("block")) {
        block();
      } else if (scanner_.accept_word("unfused")) {
        const ValueId id = value();
        fused_.why_not_fused[id] = text::parse_string(scanner_);
      } else if (scanner_.accept_word("layout")) {
        layout();
      } else {
        scanner_.fail_expecting(
            "inlined, offload, order, group, attention, block, unfused or layout");
      }
    }
  }

 private:
  ValueId value() {
    const std::string name(scanner_.word());
    const auto found = ids_.find(name);
    if (found == ids_.end()) scanner_.fail(fmt::format("no value is named {}", name));
    return found->second;
  }

  std::vector<ValueId> values() {
    std::vector<ValueId> ids = scanner_.list([&] { return value(); });
    if (ids.empty()) scanner_.fail_expecting("at least one value");
    return ids;
  }

  Axes axes() {
    return scanner_.list([&] { return scanner_.small_integer(); });
  }

  void inlined() {
    const std::optional<CompositeKind> kind = scanner_.accept_keyword<CompositeKind>();
    if (!kind) scanner_.fail_expecting("the kind of a composite");
    InlinedComposite composite = {.kind = *kind, .operands = values()};
    composite.axes = axes();
    composite.parts = values();
    composite.result = composite.parts.back();
    fused_.composites.push_back(std::move(composite));
  }

  void offload() {
    if (offers_.empty()) offers_ = make_offers(fused_);
    const std::vector<ValueId> members = values();
    if (!std::ranges::all_of(members, [&](ValueId id) { return offers_[id].has_value(); }))
      scanner_.fail_expecting("values that a back end can be offered");
    add_subgraph(fused_, subgraph_of(fused_, offers_, members, scanner_.accept_word("any_order")));
  }

  // Guards have no names, and keep their places.
  void order() {
    const std::vector<ValueId> listed = values();
    std::vector<ValueId>& order = fused_.roles.order[graph_.at(listed.front()).region];
    std::set<ValueId> unlisted;
    for (const ValueId id : order)
      if (!is_guard(graph_, id)) unlisted.insert(id);
    if (listed.size() != unlisted.size() || std::set(listed.begin(), listed.end()) != unlisted)
      scanner_.fail_expecting("each primitive of one region, once");
    auto next = listed.begin();
    for (ValueId& id : order)
      if (!is_guard(graph_, id)) id = *next++;
  }

  void group() {
    FusionGroup group = {.members = values()};
    if (!scanner_.accept_word("outputs")) scanner_.fail_expecting("outputs");
    group.outputs = values();
    if (scanner_.accept_word("reduces")) group.reduced = axes();
    if (scanner_.accept_word("loops")) group.loops = axes();
    group.shape = graph_.at(group.root()).type.shape;
    for (const ValueId id : group.members) {
      const Primitive& member = graph_.at(id);
      fused_.group_of[id] = static_cast<int>(fused_.groups.size());
      if (fused_.roles.role[id] == Role::Anchor) group.anchor = id;
      if (member.op() == Op::Reduce) group.shape = graph_.at(member.operands[0]).type.shape;
    }
    fused_.groups.push_back(std::move(group));
  }

  void attention() {
    const std::vector<ValueId> roots = values();
    const auto is_fused = [&](ValueId id) { return fused_.group_of[id] != kNoGroup; };
    FlashAttention groups;
    if (roots.size() < groups.size() || !std::ranges::all_of(roots, is_fused))
      scanner_.fail_expecting("the outputs of three groups");
    for (size_t i = 0; i < groups.size(); ++i) groups.at(i) = fused_.group_of[roots[i]];
    for (const ValueId root : roots) fused_.attentions[fused_.group_of[root]] = groups;
  }

  void block() {
    DepthwiseBlock groups;
    for (const ValueId root : values()) groups.push_back(fused_.group_of[root]);
    if (std::ranges::count(groups, kNoGroup) != 0) scanner_.fail_expecting("the outputs of groups");
    for (const int group : groups) fused_.blocks[group] = groups;
  }

  void layout() {
    Layout& layout = fused_.layouts[value()];
    if (scanner_.accept_word("in")) {
      layout.inside = value();
    } else {
      layout.order = axes();
      if (scanner_.accept_word("gap")) layout.gap = scanner_.integer();
    }
  }

  text::Scanner& scanner_;
  const ValueNames& ids_;
  FusedGraph& fused_;
  const Graph& graph_;
  Offers offers_;  // Made for the first subgraph.
};

}  // namespace

std::string print_fused_graph(const FusedGraph& fused, PrintOptions options) {
  const Graph& graph = *fused.graph;
  std::vector<std::string> names;
  std::string out = print_graph(graph, options, &names);
  const auto list = [&](const std::vector<ValueId>& ids) {
    return text::print_list(ids, [&](ValueId id) { return names[id]; });
  };
  for (const auto& [kind, result, axes, operands, parts] : fused.composites)
    out += fmt::format("inlined {} {} {} {}\n", keyword_of(kind), list(operands), print_axes(axes),
                       list(parts));
  for (const auto& [last, subgraph] : fused.partition.subgraphs) {
    std::vector<ValueId> members;
    for (const auto& [id, offer] : subgraph.members) members.push_back(id);
    out += "offload " + list(members) + (subgraph.any_order ? " any_order\n" : "\n");
  }
  const std::vector<std::vector<ValueId>> plain_order = run_order(graph);
  for (RegionId region = 0; region < graph.region_count(); ++region) {
    std::vector<ValueId> order = fused.roles.order[region];
    if (order == plain_order[region]) continue;
    std::erase_if(order, [&](ValueId id) { return is_guard(graph, id); });
    out += "order " + list(order) + '\n';
  }
  for (const FusionGroup& group : fused.groups) {
    out += "group " + list(group.members) + " outputs " + list(group.outputs);
    if (!group.reduced.empty()) out += " reduces " + print_axes(group.reduced);
    out += group.loops.empty() ? "\n" : " loops " + print_axes(group.loops) + '\n';
  }
  for (const auto& [index, groups] : fused.attentions) {
    if (index != groups.back()) continue;
    std::vector<ValueId> roots;
    for (const int group : groups) roots.push_back(fused.groups[group].root());
    for (const auto& [other, host] : fused.attentions)
      if (host == groups && std::ranges::count(groups, other) == 0)
        roots.push_back(fused.groups[other].root());
    out += "attention " + list(roots) + '\n';
  }
  for (const auto& [index, groups] : fused.blocks) {
    if (index != groups.back()) continue;
    std::vector<ValueId> roots;
    for (const int group : groups) roots.push_back(fused.groups[group].root());
    out += "block " + list(roots) + '\n';
  }
  for (const auto& [id, reason] : fused.why_not_fused)
    out += fmt::format("unfused {} {}\n", names[id], text::print_string(reason));
  for (const auto& [id, layout] : fused.layouts) {
    out += fmt::format("layout {} {}", names[id],
                       layout.inside ? "in " + names[*layout.inside] : print_axes(layout.order));
    out += layout.gap == 0 ? "\n" : fmt::format(" gap {}\n", layout.gap);
  }
  return out;
}

FusedGraph parse_fused_graph(std::string_view text, const CodeGenerator& generator) {
  text::Scanner scanner(text);
  ValueNames ids;
  FusedGraph fused(parse_graph(scanner, &ids), generator);
  Parser(scanner, ids, fused).run();
  return fused;
}

}  // namespace onnxc::opt
