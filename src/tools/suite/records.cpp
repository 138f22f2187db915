// The JSON that the suite writes, and reads again. docs/suite.md lists the report's fields.
#include "base/support/file.h"
#include "tools/inputs/json.h"
#include "tools/suite/report.h"

namespace onnxc::tools::suite {
namespace {

constexpr int kFormatVersion = 1;  // Of a stored result and of the report. Fields may be added.

std::optional<double> number_at(const Json& json, const char* key) {
  return json.contains(key) && json[key].is_number() ? std::optional(json[key].get<double>())
                                                     : std::nullopt;
}

// A name that is not UTF-8 is escaped, so that no two become one.
std::string name_json(const std::string& name) {
  const bool is_utf8 = text_of(name).find("\\ufffd") == std::string::npos;
  return is_utf8 ? name : printable(name);
}

Json names_json(const std::vector<std::string>& names) {
  Json list = Json::array();
  for (const std::string& name : names) list.push_back(name_json(name));
  return list;
}

Json error_json(const JobError& error) {
  return {{"cause", unless_empty(error.cause)},
          {"operator", unless_empty(error.op_type)},
          {"node", unless_empty(error.node)},
          {"message", unless_empty(error.message)}};
}

Json result_json(const Result& result) {
  Json json = {{"passed", !result.stage},
               {"stage", result.stage ? Json(name_of(*result.stage)) : Json()},
               {"gold", unless_empty(result.gold)},
               {"time_ms", result.time_ms ? Json(*result.time_ms) : Json()}};
  if (!result.gold_reason.empty()) json["gold_reason"] = result.gold_reason;
  if (!result.random_outputs.empty()) json["random_outputs"] = result.random_outputs;
  if (!result.nan_outputs.empty()) json["nan_outputs"] = result.nan_outputs;
  if (!result.empty_outputs.empty()) json["empty_outputs"] = result.empty_outputs;
  if (result.revision_unchecked) json["revision_unchecked"] = true;
  if (!result.operators.empty()) json["operators"] = result.operators;
  return json;
}

Json row_json(const Row& row) {
  Json json = {{"name", name_json(row.name)}};
  json.update(result_json(row.result));
  json.update(error_json(row.passed() ? JobError() : row.result.errors.front()));
  json.update({{"expected_to_fail", row.expected_to_fail}, {"command", row.command}});
  return json;
}

Json group_json(const ErrorGroup& group) {
  Json json = error_json(group.error);
  json.update({{"stage", name_of(group.stage)},
               {"command", group.command},
               {"models", names_json(group.models)}});
  return json;
}

Json changes_json(const Changes& changes) {
  Json slowed = Json::array();
  for (const auto& [name, before, now] : changes.slowed)
    slowed.push_back({{"name", name_json(name)}, {"before_ms", before}, {"time_ms", now}});
  return {{"newly_failing", names_json(changes.newly_failing)},
          {"newly_passing", names_json(changes.newly_passing)},
          {"slowed", slowed},
          {"gone", names_json(changes.gone)}};
}

}  // namespace

void write_result(const std::string& path, const Result& result) {
  Json json = result_json(result);
  json.update({{"format", kFormatVersion},
               {"fingerprint", result.fingerprint},
               {"file_versions", result.file_versions},
               {"faults", Json::array()}});
  for (const JobError& error : result.errors) json["faults"].push_back(error_json(error));
  write_file(path, text_of(json, 2));
}

std::optional<Result> try_to_read_result(const std::string& path) {
  try {
    return read_json_file(path, [](const Json& json) {
      Result result = {
          .stage = json.at("passed") ? std::nullopt : stage_named(text_at(json, "stage")),
          .gold = text_at(json, "gold"),
          .gold_reason = text_at(json, "gold_reason"),
          .random_outputs = json.value("random_outputs", std::set<std::string>()),
          .nan_outputs = json.value("nan_outputs", std::set<std::string>()),
          .empty_outputs = json.value("empty_outputs", std::set<std::string>()),
          .revision_unchecked = json.value("revision_unchecked", false),
          .file_versions = json.value("file_versions", std::vector<std::string>()),
          .time_ms = number_at(json, "time_ms"),
          .operators = json.value("operators", std::map<std::string, int64_t>()),
          .fingerprint = text_at(json, "fingerprint")};
      for (const Json& error : json.at("faults"))
        result.errors.push_back({text_at(error, "cause"), text_at(error, "operator"),
                                 text_at(error, "node"), text_at(error, "message")});
      const bool known = json.at("format") <= kFormatVersion && json.at("passed") == !result.stage;
      return known ? std::optional(result) : std::nullopt;
    });
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string to_json(const Report& report, bool indented) {
  Json json = {{"format", kFormatVersion},
               {"engine", name_of(report.engine)},
               {"succeeded", report.succeeded},
               {"total", report.rows.size()},
               {"passed", report.passed()}};
  if (!report.device.empty()) json["device"] = report.device;
  Json stages = Json::array();
  Json groups = Json::array();
  Json models = Json::array();
  for (const auto& [stage, attempted, failed] : report.stages)
    stages.push_back({{"stage", name_of(stage)},
                      {"title", title_of(stage)},
                      {"attempted", attempted},
                      {"failed", failed}});
  for (const ErrorGroup& group : report.groups) groups.push_back(group_json(group));
  for (const Row& row : report.rows) models.push_back(row_json(row));
  json["stages"] = std::move(stages);
  json["changes"] = report.changes ? changes_json(*report.changes) : Json();
  json["unmatched_names"] = names_json(report.unmatched_names);
  json["groups"] = std::move(groups);
  json["models"] = std::move(models);
  return indented ? text_of(json, 2) : text_of(json);
}

Baseline read_baseline(const std::string& path) {
  return read_json_file(path, [](const Json& json) {
    if (!json.is_object()) throw Error(Kind::BadArgument, "it is no report of a suite");
    Baseline baseline;
    if (json.contains("models") && json["models"].is_array()) {
      for (const Json& row : json["models"])
        baseline[row.at("name")] = {row.at("passed"), number_at(row, "time_ms")};
    } else {
      for (const auto& [name, row] : json.items())
        baseline[name] = {row.at("exit_status") == "PASS", number_at(row, "time_ms")};
    }
    return baseline;
  });
}

std::string job_line(const std::vector<std::string>& arguments, const std::string& result_path,
                     const std::string& fingerprint) {
  return text_of({{"arguments", arguments}, {"result", result_path}, {"fingerprint", fingerprint}});
}

}  // namespace onnxc::tools::suite
