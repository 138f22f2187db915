// All that a client can ask of a compile, and its reading from text. See docs/options.md.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/compile/compile.h"
#include "api/session/settings.h"

namespace onnxc::api {

struct LibraryOptions {
  std::optional<std::string> tag;  // By default from the file's name. "NONE" gives none.
  std::string shell_path;          // Of a shell for another architecture.
};

struct Options {
  RunOptions run;
  CompileOptions compile;
  LibraryOptions library;
  bool cache = true;
};

std::vector<std::string> option_names();
Options parse_options(const Settings& settings);  // Throws Kind::BadArgument.

// "1x3x-1", where -1 leaves a size open; "" has rank 0. None if it is not of this form.
std::optional<Extents> parse_sizes(std::string_view text);
// "NAME=1x3x-1" and "NAME=8". The name may hold anything.
std::optional<std::pair<std::string, Extents>> parse_shape(std::string_view text);
std::optional<std::pair<std::string, int64_t>> parse_dim(std::string_view text);

}  // namespace onnxc::api
