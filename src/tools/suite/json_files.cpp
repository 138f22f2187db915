// The files that users write for a suite: manifests and tolerances.
#include <algorithm>
#include <filesystem>

#include "base/support/text.h"
#include "tools/inputs/json.h"
#include "tools/inputs/user_files.h"
#include "tools/suite/data_set.h"
#include "tools/suite/entries.h"

namespace onnxc::tools::suite {
namespace {

namespace fs = std::filesystem;
using Rule = Tolerance::Rule;

[[noreturn]] void refuse(std::string cause) { throw Error(Kind::BadArgument, std::move(cause)); }

void refuse_other_keys(const Json& object, const std::vector<std::string_view>& known) {
  if (!object.is_object())
    refuse(fmt::format("an object is needed, and not {}", object.type_name()));
  for (const auto& [key, value] : object.items())
    if (std::count(known.begin(), known.end(), key) == 0)
      refuse(fmt::format("the key '{}' is unknown", key));
}

Entry remote_entry(const Json& listed) {
  refuse_other_keys(listed, {"name", "repo", "revision", "file", "extra_files"});
  RemoteFiles remote = {listed.at("repo"), listed.value("revision", "main"),
                        listed.value("extra_files", std::vector<std::string>())};
  remote.files.insert(remote.files.begin(), listed.at("file"));
  std::vector<std::string> paths = remote.files;
  paths.insert(paths.end(), {remote.repository, remote.revision});
  for (const std::string& path : paths)
    if (!stays_inside(path)) refuse(fmt::format("'{}' is no path inside a repository", path));
  std::string name = listed.value("name", remote.repository + '/' + remote.files.front());
  if (name.empty() || name.find('\0') != std::string::npos)
    refuse("a name is empty, or holds a zero");
  return {.name = std::move(name), .form = Entry::Form::Remote, .remote = std::move(remote)};
}

double amount(const Json& value) {
  if (value.get<double>() < 0) refuse("a tolerance is negative");
  return value;
}

Tolerance with_elementwise(Tolerance tolerance, const Json& json) {
  if (json.contains("atol")) tolerance.absolute = amount(json["atol"]);
  if (json.contains("rtol")) tolerance.relative = amount(json["rtol"]);
  return tolerance;
}

Tolerance tolerance_of(const Json& json, const Tolerance& defaults) {
  refuse_other_keys(json, {"rule", "atol", "rtol", "relative_to_max", "relative", "share"});
  const Rule rule = tolerance_rule_named(json.value("rule", "elementwise"));
  if (rule == Rule::Elementwise) return with_elementwise(defaults, json);
  if (rule == Rule::Finite || rule == Rule::Ignore) return {.rule = rule};
  return {.relative = amount(json.at(rule == Rule::Rms ? "relative" : "relative_to_max")),
          .rule = rule,
          .share = rule == Rule::Mostly ? amount(json.at("share")) : 1};
}

// onnx_test_runner's.
Tolerance with_config(Tolerance tolerance, const std::string& path) {
  for (const std::string& line : read_lines(path)) {
    const std::vector<std::string_view> words = split(line, ": \t");
    if (words.size() < 2 || !words[0].ends_with("per_sample_tolerance")) continue;
    const std::optional<double> value = parse_number<double>(words[1]);
    if (!value || !(*value >= 0))
      refuse(fmt::format("cannot read '{}': '{}' is no tolerance", path, words[1]));
    (words[0].starts_with("relative") ? tolerance.relative : tolerance.absolute) = *value;
  }
  return tolerance;
}

}  // namespace

std::vector<Entry> read_manifest(const std::string& path) {
  return read_json_file(path, [](const Json& json) {
    if (!json.at("models").is_array()) refuse("'models' is not a list");
    std::vector<Entry> entries;
    for (const Json& listed : json["models"]) entries.push_back(remote_entry(listed));
    return entries;
  });
}

Tolerances read_tolerances(const std::string& folder, const Tolerance& defaults) {
  Tolerances tolerances = {defaults};
  Tolerance& common = tolerances.defaults;
  const auto path_of = [&](const char* name) { return (fs::path(folder) / name).native(); };
  if (fs::exists(path_of("config.txt"))) common = with_config(common, path_of("config.txt"));
  if (fs::exists(path_of("data.json")))
    common = read_json_file(path_of("data.json"),
                            [&](const Json& json) { return with_elementwise(common, json); });
  if (!fs::exists(path_of("tolerance.json"))) return tolerances;
  return read_json_file(path_of("tolerance.json"), [&](const Json& json) {
    refuse_other_keys(json, {"outputs", "atol", "rtol"});
    const Tolerance before = common = with_elementwise(common, json);
    const Json outputs = json.value("outputs", Json::object());
    for (const auto& [name, given] : outputs.items())
      (name == "*" ? common : tolerances.by_output[name]) = tolerance_of(given, before);
    return tolerances;
  });
}

}  // namespace onnxc::tools::suite
