#include "api/compile/precision_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <initializer_list>
#include <nlohmann/json.hpp>
#include <set>
#include <string_view>
#include <vector>

#include "api/compile/text_file.h"
#include "base/support/file.h"
#include "base/support/text.h"

namespace onnxc::api {
namespace {

using Json = nlohmann::json;
using Calibrations = std::vector<std::shared_ptr<const opt::Calibration>>;

constexpr std::string_view kFormat = "onnxc precision map";
constexpr int kVersion = 1;

// ---- Writing, with a line for each layer

std::string in_quotes(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string list_of(const std::vector<float>& numbers) {
  std::vector<std::string> texts;
  texts.reserve(numbers.size());
  for (const float number : numbers) texts.push_back(fmt::format("{}", number));
  return "[" + join(texts, ",") + "]";
}

std::string lines_of(const std::vector<std::string>& lines) {
  return lines.empty() ? "" : "\n    " + join(lines, ",\n    ") + "\n  ";
}

std::string print(const opt::Calibration& calibration) {
  std::vector<std::string> fields;
  if (const auto& range = calibration.range)
    fields.push_back(R"("range": )" + list_of({range->least, range->most}));
  if (calibration.is_shared) fields.emplace_back(R"("shared": true)");
  if (!calibration.factors.empty())
    fields.push_back(R"("factors": )" + list_of(calibration.factors));
  if (!calibration.means.empty()) fields.push_back(R"("means": )" + list_of(calibration.means));
  return "{" + join(fields, ", ") + "}";
}

// ---- Reading

[[noreturn]] void reject(std::string message) {
  throw Error(Kind::BadArgument, std::move(message));
}

void check_keys(const Json& object, std::string_view what,
                std::initializer_list<std::string_view> known) {
  if (!object.is_object()) reject(fmt::format("{} is no JSON object", what));
  for (const auto& item : object.items())
    if (std::ranges::count(known, item.key()) == 0)
      reject(fmt::format("{} has the unknown key '{}'", what, item.key()));
}

// The library would keep the last of two equal keys.
Json parse_json(const std::string& text) {
  std::vector<std::set<std::string>> keys;
  return Json::parse(text, [&](int, Json::parse_event_t event, const Json& parsed) {
    if (event == Json::parse_event_t::object_start) keys.emplace_back();
    if (event == Json::parse_event_t::object_end) keys.pop_back();
    if (event == Json::parse_event_t::key && !keys.back().insert(parsed.get<std::string>()).second)
      reject(fmt::format("an object has the key '{}' twice", parsed.get<std::string>()));
    return true;
  });
}

opt::Interval read_interval(const Json& json, std::string_view what) {
  if (!json.is_array() || json.size() != 2 || !json[0].is_number() || !json[1].is_number() ||
      json[0] > json[1])
    reject(fmt::format("{} is not two numbers, the least first", what));
  return {json[0].get<float>(), json[1].get<float>()};
}

opt::Calibration read_calibration(const Json& json, size_t number) {
  const std::string what = fmt::format("calibration {}", number);
  check_keys(json, what, {"range", "shared", "factors", "means"});
  opt::Calibration calibration = {.factors = json.value("factors", std::vector<float>()),
                                  .means = json.value("means", std::vector<float>()),
                                  .is_shared = json.value("shared", false)};
  if (json.contains("range"))
    calibration.range = read_interval(json["range"], "the range of " + what);
  return calibration;
}

opt::LayerPrecision read_layer(const Json& json, const Calibrations& calibrations) {
  check_keys(json, "a layer", {"name", "precision", "calibration", "why"});
  opt::LayerPrecision layer = {.layer = json.at("name").get<std::string>(),
                               .why = json.value("why", "")};
  const auto precision = json.at("precision").get<std::string>();
  const std::vector<std::string> names(std::begin(kPrecisionNames), std::end(kPrecisionNames));
  const auto found = std::ranges::find(names, precision);
  if (found == names.end()) {
    reject(fmt::format("the layer '{}' has the precision '{}', which is none of {}", layer.layer,
                       precision, join(names, ", ")));
  }
  layer.precision = static_cast<Precision>(found - names.begin());
  if (!json.contains("calibration")) return layer;
  const Json& number = json["calibration"];
  if (!number.is_number_unsigned() || number.get<size_t>() >= calibrations.size()) {
    reject(fmt::format("the calibration of the layer '{}' is no number below {}", layer.layer,
                       calibrations.size()));
  }
  layer.input = calibrations[number.get<size_t>()];
  return layer;
}

// Null where it is left out, which has no items.
const Json& part_of(const Json& json, const char* key, Json::value_t type) {
  static const Json kAbsent;
  if (!json.contains(key)) return kAbsent;
  if (json[key].type() != type) reject(fmt::format("'{}' is no {}", key, Json(type).type_name()));
  return json[key];
}

opt::PrecisionMap read_map(const Json& json) {
  if (!json.contains("format") || json["format"] != kFormat) reject("it is no precision map");
  if (const Json& version = json.at("version"); version != kVersion) {
    reject(fmt::format("its version is {}, and this onnxc reads version {}", version.get<double>(),
                       kVersion));
  }
  check_keys(json, "it", {"format", "version", "model", "layers", "input_limits", "calibrations"});
  opt::PrecisionMap map = {.model = json.at("model").get<std::string>()};
  Calibrations calibrations;
  for (const Json& each : part_of(json, "calibrations", Json::value_t::array))
    calibrations.push_back(
        std::make_shared<const opt::Calibration>(read_calibration(each, calibrations.size())));
  if (!json.contains("layers")) reject("it lists no layers");
  for (const Json& each : part_of(json, "layers", Json::value_t::array))
    map.layers.push_back(read_layer(each, calibrations));
  for (const auto& item : part_of(json, "input_limits", Json::value_t::object).items())
    map.input_limits[item.key()] =
        read_interval(item.value(), fmt::format("the limit of '{}'", item.key()));
  return map;
}

}  // namespace

std::string print_precision_map(const opt::PrecisionMap& map) {
  std::map<const opt::Calibration*, size_t> numbers;
  std::vector<std::string> calibrations;
  std::vector<std::string> layers;
  for (const auto& [name, precision, input, why] : map.layers) {
    std::string line =
        fmt::format(R"({{"name": {}, "precision": "{}")", in_quotes(name), name_of(precision));
    if (input && has_integer_weights(precision)) {
      const auto [entry, is_new] = numbers.emplace(input.get(), calibrations.size());
      if (is_new) calibrations.push_back(print(*input));
      line += fmt::format(R"(, "calibration": {})", entry->second);
    }
    if (!why.empty()) line += R"(, "why": )" + in_quotes(why);
    layers.push_back(line + "}");
  }
  std::vector<std::string> limits;
  limits.reserve(map.input_limits.size());
  for (const auto& [name, limit] : map.input_limits)
    limits.push_back(in_quotes(name) + ": " + list_of({limit.least, limit.most}));
  return fmt::format(R"({{
  "format": "{}",
  "version": {},
  "model": {},
  "layers": [{}],
  "input_limits": {{{}}},
  "calibrations": [{}]
}}
)",
                     kFormat, kVersion, in_quotes(map.model), lines_of(layers), lines_of(limits),
                     lines_of(calibrations));
}

void save_precision_map(const opt::PrecisionMap& map, const std::string& path) {
  write_file(path, print_precision_map(map));
}

opt::PrecisionMap read_precision_map(const std::string& path) {
  const std::string text = read_text_file(path);
  std::string cause;
  try {
    return read_map(parse_json(text));
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();  // "[json.exception.parse_error.101] ..."
    cause = what.substr(what.find(' ') + 1);
  } catch (const Error& error) {
    cause = error.diagnostics().front().message;
  }
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("cannot read the precision map '{}': {}", path, cause),
               .advice = "Correct it, or make it again with `onnxc tune`.",
               .stage = Stage::Read});
}

}  // namespace onnxc::api
