// All that a client can ask of a compile, and its reading from text. See docs/options.md.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/session/settings.h"
#include "base/target/target.h"
#include "frontend/importer/import.h"

namespace onnxc::api {

enum class Precision : uint8_t {
  F32,
  Bf16,  // Contractions round their operands to bf16, on a target with bf16 dot products.
};

struct CompileOptions {
  frontend::ImportOptions import;
  bool optimize = true;          // If not, the program runs wholly in the evaluator.
  std::optional<Target> target;  // This machine's, if none.
  // The CPU to emit code for, if not the target's: tests run every schedule on any host.
  std::optional<Target> code_target;
  Precision precision = Precision::F32;
  // Weights may be transformed, to save arithmetic, up to this many times the model's size.
  double weight_growth = 3;
  std::string offload;  // The name of a back end that computes what it can, or empty.
  // It gets the regions that have this many operations for each element on their border.
  double offload_threshold = 2;
  std::string dump_folder;                               // Gets the IR after each pass.
  bool verify = false;                                   // Checks the IR after each pass.
  std::function<void(std::string_view stage)> progress;  // Called as each stage begins.
};

struct LibraryOptions {
  std::optional<std::string> tag;  // By default from the file's name. "NONE" gives none.
  std::string stub_path;           // Of a stub for another architecture.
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
