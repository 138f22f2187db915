// A first look at every node that a graph can reach, in its bodies and through functions.
//
// It finds what needs no types, and so is reported even for nodes that follow one in error.
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/support/checked.h"
#include "frontend/importer/importer.h"

namespace onnxc::frontend {
namespace {

// What a graph comes to once all calls in it are inlined.
struct Bulk {
  int64_t nodes = 0;
  int depth = 0;
  // How often each attribute of the function around it is used. One that is a graph is defined so
  // many times.
  std::map<std::string_view, int64_t> uses;

  // Even a graph that is never defined is searched for the names that it reads.
  int64_t copies_of(std::string_view attribute) const {
    const auto found = uses.find(attribute);
    return found == uses.end() ? 1 : found->second;
  }
  void use(std::string_view attribute, int64_t times) {
    uses[attribute] = saturating_add(uses[attribute], times);
  }
  void include(const Bulk& inner, int64_t copies, int levels_below) {
    nodes = saturating_add(nodes, saturating_multiply(inner.nodes, copies));
    depth = std::max(depth, inner.depth + levels_below);
  }
};

Diagnostic unknown_operator(const onnx::Node& node, const SourceNode& source) {
  const std::string name = printable(node.op_type);
  const std::string domain = printable(domain_name(node.domain));
  if (node.op_type == "EPContext" && node.domain == "com.microsoft") {
    return {.kind = Kind::UnsupportedOperator,
            .message = "an EPContext node holds native code, which onnxc never runs from a model",
            .advice = "give onnxc the model from which this one was compiled",
            .node = source};
  }
  const Operator* row = find_operator(node.domain, node.op_type);
  if (row == nullptr) {
    return {.kind = Kind::UnsupportedOperator,
            .message = fmt::format("there is no operator {} in domain {}", name, domain),
            .advice = "`onnxc operators` lists those that onnxc has",
            .node = source};
  }
  return {.kind = Kind::UnsupportedOpset,
          .message =
              fmt::format("{} needs opset {} of {} or a later one", name, row->first_opset, domain),
          .found = source.opset == 0 ? "no import of it" : fmt::format("opset {}", source.opset),
          .node = source};
}

class Surveyor {
 public:
  Surveyor(const Catalog& catalog, ErrorList& errors) : catalog_(catalog), errors_(errors) {}

  Survey run(std::span<const onnx::Node> nodes, const Opsets& opsets) && {
    survey_.expanded_size = visit_graph(nodes, opsets, "", 0).nodes;
    if (survey_.expanded_size - nodes_seen_ > kMaxExpansion) {
      refuse({.kind = Kind::LimitExceeded,
              .message = fmt::format("the model's functions expand to more than {} nodes",
                                     kMaxExpansion)});
    }
    return std::move(survey_);
  }

 private:
  [[noreturn]] void refuse(Diagnostic diagnostic) {
    errors_.add(std::move(diagnostic));
    errors_.throw_if_any();
    ONNXC_UNREACHABLE();
  }

  void check_nesting(int depth) {
    if (depth <= kMaxNesting) return;
    refuse({.kind = Kind::LimitExceeded,
            .message = fmt::format("bodies and functions nest more than {} deep", kMaxNesting)});
  }

  // An import that no node uses may be of any version.
  void check_opset(std::string_view domain, const Opsets& opsets) {
    const std::optional<int64_t> newest = newest_opset(domain);
    const auto imported = opsets.find(domain);
    if (!newest || imported == opsets.end() || imported->second <= *newest) return;
    refuse({.kind = Kind::UnsupportedOpset,
            .message = fmt::format("the model needs opset {} of {}, and the newest that onnxc "
                                   "knows is {}",
                                   imported->second, domain_name(domain), *newest),
            .advice = "export the model for an older opset"});
  }

  Bulk visit_graph(std::span<const onnx::Node> nodes, const Opsets& opsets, std::string_view prefix,
                   int depth) {
    check_nesting(depth);
    Bulk total = {.nodes = std::ssize(nodes)};
    nodes_seen_ += std::ssize(nodes);
    const Bulk nothing;
    for (const onnx::Node& node : nodes) {
      check_opset(node.domain, opsets);
      const Callee callee = catalog_.find(node, opsets);
      const bool is_call = callee.function != nullptr;
      if (!is_call && callee.builtin == nullptr)
        errors_.add(unknown_operator(node, source_of(node, opsets, prefix)));
      const Bulk& called = is_call ? visit_function(*callee.function, depth + 1) : nothing;
      if (is_call) total.include(called, 1, 1);
      // A graph that is passed to a function may be used anywhere in it.
      const int levels_below = is_call ? called.depth + 2 : 1;
      for (const onnx::Attribute& attribute : node.attributes) {
        const int64_t copies = called.copies_of(attribute.name);
        if (!attribute.reference.empty()) total.use(attribute.reference, copies);
        for (const auto& body : attribute.graphs) {
          const Bulk inner = visit_graph(body->nodes, opsets, prefix, depth + 1);
          total.include(inner, copies, levels_below);
          for (const auto& [name, times] : inner.uses)
            total.use(name, saturating_multiply(times, copies));
        }
      }
    }
    check_nesting(depth + total.depth);
    return total;
  }

  // With the graphs among the defaults of its attributes, as if no caller gave others.
  Bulk visit_definition(const LocalFunction& function, int depth) {
    const onnx::Function& definition = *function.definition;
    const std::string prefix = definition.name + "/";
    Bulk total = visit_graph(definition.nodes, function.opsets, prefix, depth);
    const int levels_below = total.depth + 1;
    for (const onnx::Attribute& preset : definition.defaults) {
      if (!total.uses.contains(preset.name)) continue;
      for (const auto& body : preset.graphs) {
        total.include(visit_graph(body->nodes, function.opsets, prefix, depth + 1),
                      total.copies_of(preset.name), levels_below);
      }
    }
    return total;
  }

  const Bulk& visit_function(const LocalFunction& function, int depth) {
    const auto [entry, is_new] = bulks_.try_emplace(&function);
    std::optional<Bulk>& bulk = entry->second;
    if (is_new) {
      survey_.functions.push_back(&function);
      bulk = visit_definition(function, depth);
    } else if (!bulk) {
      refuse({.kind = Kind::InvalidGraph,
              .message = fmt::format("function {} calls itself, directly or through others",
                                     printable(function.definition->name))});
    }
    return *bulk;
  }

  const Catalog& catalog_;
  ErrorList& errors_;
  Survey survey_;
  int64_t nodes_seen_ = 0;
  std::unordered_map<const LocalFunction*, std::optional<Bulk>> bulks_;  // None while it is open.
};

}  // namespace

Survey survey(const Catalog& catalog, std::span<const onnx::Node> nodes, const Opsets& opsets,
              ErrorList& errors) {
  return Surveyor(catalog, errors).run(nodes, opsets);
}

}  // namespace onnxc::frontend
