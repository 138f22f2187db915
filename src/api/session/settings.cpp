#include "api/session/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/support/diagnostic.h"
#include "base/support/limits.h"
#include "base/support/text.h"

namespace onnxc::api {

Setting Setting::parse(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos)
    throw Error(Kind::BadArgument, fmt::format("option '{}' is not of the form name=value", text));
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

bool Setting::is(std::string_view other) const {
  return std::equal(name.begin(), name.end(), other.begin(), other.end(),
                    [](char own, char theirs) { return (own == '-' ? '_' : own) == theirs; });
}

bool Setting::flag() const {
  const std::string word = lower_case(value);
  if (word == "1" || word == "true") return true;
  if (word == "0" || word == "false") return false;
  reject("0, 1, false or true");
}

double Setting::number() const {
  const double parsed = parse_number<double>(value).value_or(-1);
  if (!std::isfinite(parsed) || parsed < 0) reject("a number from 0 up");
  return parsed;
}

void Setting::reject(std::string_view expected) const {
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("option '{}' cannot be '{}'", name, value),
               .expected = std::string(expected)});
}

bool RunOptions::try_apply(const Setting& setting) {
  if (setting.is("threads")) {
    threads = parse_number<int>(setting.value).value_or(-1);
    if (threads < 0 || threads > kMaxThreads)
      setting.reject(fmt::format("a whole number from 0 to {}", kMaxThreads));
  } else if (setting.is("timeout")) {
    timeout = setting.number();
  } else if (setting.is("map")) {
    map = setting.flag();
  } else if (setting.is("flush_denormals")) {
    flush_denormals = setting.flag();
  } else if (setting.is("seed")) {
    seed = parse_number<int64_t>(setting.value);
    if (!seed) setting.reject("a whole number");
  } else {
    return false;
  }
  return true;
}

RunOptions parse_run_options(const Settings& settings) {
  RunOptions options;
  for (const Setting& setting : settings) {
    if (options.try_apply(setting)) continue;
    throw Error({.kind = Kind::BadArgument,
                 .message = fmt::format("a program that is compiled already has no option '{}'",
                                        setting.name),
                 .expected = "threads, timeout, map, seed or flush_denormals"});
  }
  return options;
}

}  // namespace onnxc::api
