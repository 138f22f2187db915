#include "base/support/diagnostic.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

namespace onnxc::inline base {
namespace {

// The length of the printable UTF-8 character that `text` starts with, or 0.
size_t printable_length(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<uint8_t>(text[i]) : 0U; };
  const unsigned lead = byte(0);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  unsigned code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    if ((byte(i) & 0xc0) != 0x80) return 0;
    code = (code << 6) | (byte(i) & 0x3f);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  const bool invalid = overlong || (code >= 0xd800 && code <= 0xdfff) || code > 0x10ffff;
  const bool reorders = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return invalid || reorders || code < 0xa0 ? 0 : length;
}

struct StageWords {
  std::string_view name;
  std::string_view activity;
};

StageWords words_for(Stage stage) {
  static constexpr StageWords kWords[] = {{"unknown", ""},
                                          {"read", "while reading"},
                                          {"define", "while compiling"},
                                          {"compile", "while compiling"},
                                          {"write", "while writing"},
                                          {"load", "while loading"},
                                          {"run", "while running"}};
  static_assert(std::size(kWords) == static_cast<size_t>(Stage::Run) + 1);
  return kWords[stage <= Stage::Run ? static_cast<size_t>(stage) : 0];
}

std::string place(const Diagnostic& diagnostic) {
  const SourceNode& node = diagnostic.node;
  const std::string_view doing = words_for(diagnostic.stage).activity;
  if (node.op_type.empty()) return std::string(doing);
  return fmt::format("at node '{}' ({}, opset {}){}{}", node.name, node.op_type, node.opset,
                     doing.empty() ? "" : ", ", doing);
}

std::string render_all(const std::vector<Diagnostic>& diagnostics) {
  std::string text;
  for (const DiagnosticGroup& group : group_alike(diagnostics))
    text += (text.empty() ? "" : "\n") + render(group);
  return text;
}

}  // namespace

std::string_view name_of(Kind kind) {
  static constexpr std::string_view kNames[] = {
      "file-unreadable",  "write-failed",       "not-onnx",          "damaged-model",
      "external-data",    "invalid-graph",      "unsupported-opset", "unsupported-operator",
      "unsupported-type", "invalid-attribute",  "type-mismatch",     "shape-mismatch",
      "invalid-value",    "index-out-of-range", "bad-input",         "bad-tensor-file",
      "bad-ir-text",      "damaged-program",    "unsupported-cpu",   "limit-exceeded",
      "out-of-memory",    "cancelled",          "timed-out",         "bad-argument",
      "outside-library",  "unsupported-gpu",    "gpu-failed"};
  static_assert(std::size(kNames) == static_cast<size_t>(Kind::GpuFailed) + 1);
  return kind <= Kind::GpuFailed ? kNames[static_cast<size_t>(kind)] : "unknown";
}

std::string_view name_of(Stage stage) { return words_for(stage).name; }

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = printable_length(text);
    if (length == 0) {
      result += fmt::format("\\x{:02x}", static_cast<uint8_t>(text.front()));
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result;
}

std::string render(const Diagnostic& diagnostic) {
  std::string_view rest = diagnostic.message;
  const auto next_line = [&rest] {
    const size_t end = rest.find('\n');
    const std::string_view line = rest.substr(0, end);
    rest.remove_prefix(end == std::string_view::npos ? rest.size() : end + 1);
    return line;
  };
  std::string text = fmt::format("error[{}]: {}", name_of(diagnostic.kind), printable(next_line()));
  const auto detail = [&text](std::string_view label, std::string_view line) {
    if (!line.empty()) text += fmt::format("\n  {}{}", label, printable(line));
  };
  detail("", place(diagnostic));
  while (!rest.empty()) detail("", next_line());
  detail("found: ", diagnostic.found);
  detail("expected: ", diagnostic.expected);
  detail("", diagnostic.advice);
  return text;
}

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

Error::Error(Diagnostic diagnostic) : Error(std::vector<Diagnostic>{std::move(diagnostic)}) {}

Error::Error(std::vector<Diagnostic> diagnostics)
    : diagnostics_(std::move(diagnostics)), text_(render_all(diagnostics_)) {}

Error::Error(Kind kind, std::string message)
    : Error(Diagnostic{.kind = kind, .message = std::move(message)}) {}

void Error::locate(Stage stage, const SourceNode& node) {
  for (Diagnostic& diagnostic : diagnostics_) {
    if (diagnostic.stage == Stage::Unknown) diagnostic.stage = stage;
    if (diagnostic.node.op_type.empty()) diagnostic.node = node;
  }
  text_ = render_all(diagnostics_);
}

InternalError at_node(const InternalError& error, const SourceNode& node) {
  return InternalError{fmt::format("{}, at node '{}' ({}, opset {})", error.what(),
                                   printable(node.name), printable(node.op_type), node.opset)};
}

void fail_check(const char* condition, const char* file, int line) {
  std::string_view path = file;
  if (const size_t root = path.rfind("src/"); root != std::string_view::npos)
    path.remove_prefix(root);
  throw InternalError(fmt::format("check failed at {}:{}: {}", path, line, condition));
}

}  // namespace onnxc::inline base
