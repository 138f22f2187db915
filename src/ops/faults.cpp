#include "ops/faults.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace onnxc {

std::string name_list(const std::vector<std::string>& names) {
  constexpr size_t kMostShown = 8;
  if (names.empty()) return "none";
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kMostShown); ++i)
    text += fmt::format("{}'{}'", i == 0 ? "" : ", ", printable(names[i]));
  if (names.size() > kMostShown) text += fmt::format(" and {} more", names.size() - kMostShown);
  return text;
}

void Faults::add(Diagnostic diagnostic) {
  diagnostic.stage = Stage::Define;
  const auto [entry, is_new] = group_of_.try_emplace(
      {diagnostic.kind, diagnostic.node.op_type, diagnostic.message}, groups_.size());
  if (is_new) groups_.push_back({diagnostic, {}});
  if (!diagnostic.node.op_type.empty())
    groups_[entry->second].nodes.push_back(std::move(diagnostic.node.name));
}

void Faults::add(Kind kind, std::string message, const SourceNode& node) {
  add({.kind = kind, .message = std::move(message), .node = node});
}

void Faults::throw_if_any() const {
  if (groups_.empty()) return;
  std::vector<Diagnostic> diagnostics;
  for (const auto& [first, nodes] : groups_) {
    diagnostics.push_back(first);
    if (nodes.size() > 1)
      diagnostics.back().message += fmt::format("\n{} nodes: {}", nodes.size(), name_list(nodes));
  }
  throw Error(std::move(diagnostics));
}

}  // namespace onnxc
