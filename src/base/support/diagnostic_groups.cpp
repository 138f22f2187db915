#include "base/support/diagnostic_groups.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <string_view>
#include <tuple>

namespace onnxc::inline base {

std::vector<DiagnosticGroup> group_alike(std::span<const Diagnostic> diagnostics) {
  std::vector<DiagnosticGroup> groups;
  std::map<std::tuple<Kind, std::string_view, std::string_view>, size_t> group_of;
  for (const Diagnostic& each : diagnostics) {
    const std::string_view message = each.message;
    const auto [entry, is_new] = group_of.try_emplace(
        {each.kind, each.node.op_type, message.substr(0, message.find('\n'))}, groups.size());
    if (is_new) groups.push_back({each, {}});
    if (!each.node.op_type.empty()) groups[entry->second].nodes.push_back(each.node.name);
  }
  return groups;
}

std::string render(const DiagnosticGroup& group) {
  Diagnostic diagnostic = group.first;
  if (group.nodes.size() > 1)
    diagnostic.message += fmt::format("\n{} nodes: {}", group.nodes.size(), name_list(group.nodes));
  return render(diagnostic);
}

std::string name_list(const std::vector<std::string>& names) {
  constexpr size_t kMaxShown = 8;
  if (names.empty()) return "none";
  std::string text;
  for (size_t i = 0; i < std::min(names.size(), kMaxShown); ++i)
    text += fmt::format("{}'{}'", i == 0 ? "" : ", ", printable(names[i]));
  if (names.size() > kMaxShown) text += fmt::format(" and {} more", names.size() - kMaxShown);
  return text;
}

}  // namespace onnxc::inline base
