// The options of the command, C, Python and the provider. See docs/cli.md#options.
//
// To add one, give it a field with its default here, and a row in the table of options.cpp. Its
// flag, its help, its part in the cache key and its line in the manual all come from that row.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/session/settings.h"
#include "base/target/precision.h"
#include "base/target/target.h"
#include "frontend/importer/import.h"

namespace onnxc::opt {
struct PrecisionMap;
}  // namespace onnxc::opt

namespace onnxc::api {

struct CompileOptions {
  frontend::ImportOptions import;
  bool optimize = true;          // If not, the program runs wholly in the evaluator.
  std::optional<Target> target;  // This machine's, if none.
  // The CPU to emit code for, if not the target's: tests run every target's kernels on any host.
  std::optional<Target> code_target;
  int64_t shared_memory = 0;  // The bytes that a GPU's block may use, if fewer than it has.
  Precision precision = Precision::F32;  // A preset.
  std::string precision_file;            // In its place. A Model reads it into `precision_map`.
  std::shared_ptr<const opt::PrecisionMap> precision_map;
  // Weights may be transformed, to save arithmetic, up to this many times the model's size.
  double weight_growth = 3;
  std::string offload;  // The name of a back end that computes what it can, or empty.
  // It gets the subgraphs that have this many operations for each element on their border.
  double offload_threshold = 2;
  std::string dump_folder;                               // Gets the IR after each pass.
  bool verify = false;                                   // Checks the IR after each pass.
  std::function<void(std::string_view stage)> progress;  // Called as each stage begins.
  std::function<void(std::string_view)> warn;  // Is told of a precision that changes nothing.
};

struct RunOptions {
  int threads = 0;              // 0: as many as are available.
  double timeout = 0;           // Seconds for the compile, and for each run. 0 sets no limit.
  bool map = false;             // Leave the weights in the program's file, or in the cache's.
  std::optional<int64_t> seed;  // For random operators that have none.
  bool flush_denormals = false;
  std::optional<int> gpu;  // The number of the one to run on, as in `--device cuda://1`.
  bool on_cpu = false;     // The CPU was asked for. With neither, the program's target decides.
};

struct LibraryOptions {
  std::optional<bool> is_wanted;   // Rather than a .oxc file. By default, for a path in ".so".
  std::optional<std::string> tag;  // By default from the file's name. "NONE" gives none.
  std::string stub_path;           // Of a runtime stub for another architecture.
};

struct Options {
  RunOptions run;
  CompileOptions compile;
  LibraryOptions library;
  bool cache = true;
};

// A row of the table.
struct Option {
  enum class Scope : uint8_t {
    Program,  // It changes the program, and so is part of the cache key.
    Debug,    // It shows a compile, which then takes place whatever the cache holds.
    Cache,
    Run,  // A program that is compiled already takes only these.
    Library,
  };

  std::string_view name;
  Scope scope;
  Field (*field)(Options&);
  std::string_view help;  // The default is added to it.

  Field::Texts values_in(Options options) const { return field(options).print(); }
  bool is_set_in(const Options& options) const { return values_in(options) != values_in({}); }
  std::string flag() const;  // "--weight-growth"; "--no-cache" for a toggle that is on by default.
};

std::span<const Option> option_table();

// All of these throw Kind::BadArgument. With a `scope`, the options of others are refused.
const Option& option_for(const Setting& setting, std::optional<Option::Scope> scope = {});
Options parse_options(const Settings& settings, std::optional<Option::Scope> scope = {});
RunOptions parse_run_options(const Settings& settings);

// The flags that give the command these options.
std::vector<std::string> flags_of(Options options);

// "1x3x-1", where -1 leaves a size open; "" has rank 0. None if it is not of this form.
std::optional<Extents> parse_sizes(std::string_view text);

}  // namespace onnxc::api
