// Settings are "name=value" texts, and fields read them into variables and print them back.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace onnxc::api {

// All of its functions throw Kind::BadArgument, naming the option.
struct Setting {
  static Setting parse(std::string_view text);  // "threads=4"

  std::string name;
  std::string value;

  bool is(std::string_view other) const;  // '-' and '_' are the same.
  bool flag() const;
  double number() const;  // Finite, and not negative.
  size_t index_in(const std::vector<std::string>& choices) const;
  [[noreturn]] void reject(std::string_view expected) const;
  bool operator==(const Setting&) const = default;
};
using Settings = std::vector<Setting>;

// The parser and the printer of one variable, which must outlive it.
struct Field {
  enum class Arity : uint8_t { Single, Toggle, Repeated };
  using Texts = std::vector<std::string>;

  std::string form;  // What stands for the value in a help text: "N", "f32|bf16".
  std::function<void(const Setting&)> parse;
  std::function<Texts()> print = [] { return Texts(); };  // Values that `parse` would take.
  Arity arity = Arity::Single;

  // Appends "--flag=value" for each value; for a toggle, only the flag.
  void print_as_flag(const std::string& flag, Texts& words) const;
};

namespace field {

Field toggle(bool& on);
Field number(double& value, std::string form = "X");
Field number(std::optional<double>& value, std::string form = "X");
Field count(int& value, int least, int most);
Field count(int64_t& value);
Field integer(std::optional<int64_t>& value);
Field text(std::string& value, std::string form);
Field text(std::optional<std::string>& value, std::string form);
Field texts(std::vector<std::string>& values, std::string form);
Field choice(const std::vector<std::string>& names, std::function<void(size_t)> set,
             std::function<size_t()> get);

// `names` are those of the values 0, 1, ... of an enum or a bool.
template <class Enum>
Field choice(Enum& value, const std::vector<std::string>& names) {
  return choice(
      names, [&value](size_t index) { value = static_cast<Enum>(index); },
      [&value] { return static_cast<size_t>(value); });
}

}  // namespace field
}  // namespace onnxc::api
