// Options as text, in the one form that C, Python and the provider share. See docs/options.md.
#pragma once

#include <cstdint>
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
  [[noreturn]] void reject(std::string_view expected) const;
};
using Settings = std::vector<Setting>;

struct RunOptions {
  int threads = 0;              // 0: as many as are available.
  double timeout = 0;           // Seconds for the compile, and for each run. 0 sets no limit.
  bool map = false;             // Leave the weights in the program's file, or in the cache's.
  std::optional<int64_t> seed;  // For random operators that have none.
  bool flush_denormals = false;

  bool try_apply(const Setting& setting);  // False if it is none of these.
};

RunOptions parse_run_options(const Settings& settings);  // Refuses all others.

}  // namespace onnxc::api
