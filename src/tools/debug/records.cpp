#include "tools/debug/records.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/support/text.h"
#include "tools/inputs/json.h"

namespace onnxc::tools::debug {
namespace {

std::string_view name_of(Finding::Verdict verdict) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"same", "rounding", "only-nan", "wrong-values", "program-fails", "reference-fails"});
  return kNames.at(static_cast<size_t>(verdict));
}

std::string operator_of(const Json& record) { return text_at(record.at("node"), "op_type"); }

std::string place_of(const Json& record) {
  if (record.at("node").is_null()) return "";
  return fmt::format(", at node '{}' ({})", text_at(record["node"], "name"), operator_of(record));
}

Failure error_in(const Json& record) {
  const std::string kind = text_at(record, "kind");
  const std::string message = text_at(record, "message");
  // An internal error names its check, and then its place.
  const std::string cause =
      kind == "internal" ? message.substr(0, message.find(", at node")) : operator_of(record);
  return {kind + ' ' + cause, fmt::format("error[{}]: {}{}", kind, message, place_of(record)),
          record.at("nodes").get<std::vector<std::string>>()};
}

Failure difference_in(const Json& record) {
  const std::string verdict = text_at(record, "verdict");
  const std::string pass = text_at(record, "pass");
  // Which node leads a kernel may change as its neighbours go.
  const std::string cause = verdict == "wrong-values" ? "" : operator_of(record);
  Failure failure = {fmt::format("{} {} {}", verdict, pass, cause),
                     fmt::format("{} from pass '{}'{}: {}", verdict, pass, place_of(record),
                                 text_at(record, "detail"))};
  for (const Json& node : record.at("nodes")) failure.nodes.push_back(text_at(node, "name"));
  return failure;
}

}  // namespace

std::string to_json(const Finding& finding, const Reference& reference) {
  Json nodes = Json::array();
  for (const SourceNode& node : finding.nodes) nodes.push_back(source_json(node));
  const Json json = {{"differs", finding.differs()},
                     {"verdict", name_of(finding.verdict)},
                     {"node", nodes.empty() ? Json() : nodes.front()},
                     {"nodes", nodes},
                     {"pass", unless_empty(finding.pass)},
                     {"kernel", unless_empty(finding.kernel)},
                     {"detail", unless_empty(finding.detail)},
                     {"outputs", unless_empty(finding.outputs)},
                     {"reference", reference.onnx_runtime ? "onnxruntime" : "evaluator"},
                     {"tolerance", finding.tolerance}};
  return text_of(json);
}

std::vector<Failure> failures_in(std::string_view output) {
  std::vector<Failure> failures;
  for (const std::string_view line : split(output, "\n")) {
    const Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!record.is_object()) continue;
    if (text_at(record, "severity") == "error") failures.push_back(error_in(record));
    if (record.value("differs", false)) failures.push_back(difference_in(record));
  }
  return failures;
}

bool found_only_nan(std::string_view output) {
  const std::vector<std::string_view> lines = split(output, "\n");
  return std::any_of(lines.begin(), lines.end(), [](std::string_view line) {
    const Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    return record.is_object() && text_at(record, "verdict") == name_of(Finding::Verdict::OnlyNan);
  });
}

}  // namespace onnxc::tools::debug
