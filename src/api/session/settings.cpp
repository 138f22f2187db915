#include "api/session/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/support/diagnostic.h"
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

size_t Setting::index_in(const std::vector<std::string>& choices) const {
  const auto found = std::find(choices.begin(), choices.end(), value);
  if (found == choices.end()) reject("one of " + join(choices, ", "));
  return found - choices.begin();
}

void Setting::reject(std::string_view expected) const {
  throw Error({.kind = Kind::BadArgument,
               .message = fmt::format("option '{}' cannot be '{}'", name, value),
               .expected = std::string(expected)});
}

void Field::print_as_flag(const std::string& flag, Texts& words) const {
  for (const std::string& value : print())
    words.push_back(arity == Arity::Toggle ? flag : fmt::format("{}={}", flag, value));
}

namespace field {
namespace {

template <class T>
Field::Texts printed(const T& value) {
  return {fmt::format("{}", value)};
}

template <class T>
Field::Texts printed(const std::optional<T>& value) {
  return value ? printed(*value) : Field::Texts();
}

template <class T, class Read>
Field single(T& value, std::string form, const Read& read) {
  return {std::move(form),
          [&value, read](const Setting& setting) { value = std::invoke(read, setting); },
          [&value] { return printed(value); }};
}

template <class Integer>
auto whole_number(Integer least, Integer most, std::string expected) {
  return [least, most, expected = std::move(expected)](const Setting& setting) {
    const std::optional<Integer> parsed = parse_number<Integer>(setting.value);
    if (!parsed || *parsed < least || *parsed > most) setting.reject(expected);
    return *parsed;
  };
}

using Range = std::numeric_limits<int64_t>;

}  // namespace

Field toggle(bool& on) {
  return {"0|1", [&on](const Setting& setting) { on = setting.flag(); },
          [&on] { return printed(on ? 1 : 0); }, Field::Arity::Toggle};
}

Field number(double& value, std::string form) {
  return single(value, std::move(form), &Setting::number);
}

Field number(std::optional<double>& value, std::string form) {
  return single(value, std::move(form), &Setting::number);
}

Field count(int& value, int least, int most) {
  return single(
      value, "N",
      whole_number(least, most, fmt::format("a whole number from {} to {}", least, most)));
}

Field count(int64_t& value) {
  return single(value, "N", whole_number(int64_t{0}, Range::max(), "a whole number from 0 up"));
}

Field integer(std::optional<int64_t>& value) {
  return single(value, "N", whole_number(Range::min(), Range::max(), "a whole number"));
}

Field text(std::string& value, std::string form) {
  return single(value, std::move(form), &Setting::value);
}

Field text(std::optional<std::string>& value, std::string form) {
  return single(value, std::move(form), &Setting::value);
}

Field texts(std::vector<std::string>& values, std::string form) {
  return {std::move(form), [&values](const Setting& setting) { values.push_back(setting.value); },
          [&values] { return values; }, Field::Arity::Repeated};
}

Field choice(const std::vector<std::string>& names, std::function<void(size_t)> set,
             std::function<size_t()> get) {
  return {join(names, "|"),
          [names, set = std::move(set)](const Setting& setting) { set(setting.index_in(names)); },
          [names, get = std::move(get)] { return printed(names.at(get())); }};
}

}  // namespace field
}  // namespace onnxc::api
