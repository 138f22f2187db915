#include "api/session/options.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/support/text.h"

namespace onnxc::api {
namespace {

template <class T>
T parsed(const Setting& setting, std::optional<T> value, std::string_view form) {
  if (!value) setting.reject(form);
  return std::move(*value);
}

void set_target(const Setting& setting, Options& options) {
  options.compile.target = named_target(setting.value);
  if (options.compile.target || setting.value == "host") return;
  std::string names = "host";
  for (const std::string& name : target_names()) names += ", " + name;
  setting.reject(names);
}

void set_precision(const Setting& setting, Options& options) {
  if (setting.value != "f32" && setting.value != "bf16") setting.reject("f32 or bf16");
  options.compile.precision = setting.value == "bf16" ? Precision::Bf16 : Precision::F32;
}

struct Row {
  std::string_view name;
  void (*apply)(const Setting&, Options&);
};

constexpr auto kRows = std::to_array<Row>({
    {"shape",
     [](const Setting& s, Options& o) {
       o.compile.import.shapes.push_back(parsed(s, parse_shape(s.value), "NAME=1x3x224x224"));
     }},
    {"dim",
     [](const Setting& s, Options& o) {
       o.compile.import.dims.push_back(parsed(s, parse_dim(s.value), "NAME=8"));
     }},
    {"keep_input",
     [](const Setting& s, Options& o) { o.compile.import.kept_inputs.push_back(s.value); }},
    {"target", set_target},
    {"precision", set_precision},
    {"weight_growth", [](const Setting& s, Options& o) { o.compile.weight_growth = s.number(); }},
    {"offload", [](const Setting& s, Options& o) { o.compile.offload = s.value; }},
    {"offload_threshold",
     [](const Setting& s, Options& o) { o.compile.offload_threshold = s.number(); }},
    {"optimize", [](const Setting& s, Options& o) { o.compile.optimize = s.flag(); }},
    {"dump_ir", [](const Setting& s, Options& o) { o.compile.dump_folder = s.value; }},
    {"cache", [](const Setting& s, Options& o) { o.cache = s.flag(); }},
    {"tag", [](const Setting& s, Options& o) { o.library.tag = s.value; }},
    {"shell", [](const Setting& s, Options& o) { o.library.stub_path = s.value; }},
});

[[noreturn]] void refuse_unknown(const Setting& setting) {
  std::string names;
  for (const std::string& name : option_names()) names += (names.empty() ? "" : ", ") + name;
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("there is no option '{}'", setting.name),
               .expected = names});
}

}  // namespace

std::vector<std::string> option_names() {
  std::vector<std::string> names = {"threads", "timeout", "map", "seed", "flush_denormals"};
  for (const Row& row : kRows) names.emplace_back(row.name);
  return names;
}

Options parse_options(const Settings& settings) {
  Options options;
  for (const Setting& setting : settings) {
    if (options.run.try_apply(setting)) continue;
    const auto* row = std::find_if(kRows.begin(), kRows.end(),
                                   [&](const Row& each) { return setting.is(each.name); });
    if (row == kRows.end()) refuse_unknown(setting);
    row->apply(setting, options);
  }
  return options;
}

std::optional<Extents> parse_sizes(std::string_view text) {
  Extents sizes;
  for (const std::string_view digits : split(text, "x")) {
    const std::optional<int64_t> size = parse_number<int64_t>(digits);
    if (!size || *size < kUnknownExtent) return std::nullopt;
    sizes.push_back(*size);
  }
  const bool complete =
      text.empty() || std::count(text.begin(), text.end(), 'x') < std::ssize(sizes);
  return complete ? std::optional(sizes) : std::nullopt;
}

std::optional<std::pair<std::string, Extents>> parse_shape(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos || equals == 0) return std::nullopt;
  const std::optional<Extents> sizes = parse_sizes(text.substr(equals + 1));
  if (!sizes) return std::nullopt;
  return std::pair{std::string(text.substr(0, equals)), *sizes};
}

std::optional<std::pair<std::string, int64_t>> parse_dim(std::string_view text) {
  const auto shape = parse_shape(text);
  if (!shape || shape->second.size() != 1 || shape->second.front() < 0) return std::nullopt;
  return std::pair{shape->first, shape->second.front()};
}

}  // namespace onnxc::api
