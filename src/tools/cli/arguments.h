// What the command line asks for, and the commands that do it.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "api/compile/pipeline.h"
#include "api/session/options.h"
#include "tools/cli/console.h"
#include "tools/suite/options.h"

namespace onnxc::tools::cli {

enum class ExitStatus : uint8_t { Done = 0, Refused = 1, Usage = 2, Bug = 3 };

// The command line is wrong, whatever the files that it names hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

void as_usage_error(const std::function<void()>& check);  // For an Error that it throws.

// A float matches if |actual - expected| <= threshold + rtol * |expected|. As iree-run-module's.
struct Thresholds {
  double f16 = 1e-3;
  double bf16 = 1e-2;
  double f32 = 1e-4;
  double f64 = 1e-4;
  double rtol = 1e-5;
  bool exact = false;  // Compare bytes instead.
};

// For `bisect` and `reduce`.
struct DebugArguments {
  bool against_onnx_runtime = false;  // If not, the evaluator is the reference.
  std::string python;
  std::optional<double> tolerance;
  std::string command;
  std::string match;
  double time_limit = 60;
};

struct TuneArguments {
  std::vector<std::string> sample_paths;
  double max_loss = 0.01;
  std::string metric;
  std::vector<std::string> outputs;
  std::string report_path;
};

struct SuiteArguments {
  suite::Options options;
  bool verbose = false;
  bool list_jobs = false;
  std::string work_folder;  // Given to the process that tries one model.
};

inline constexpr int64_t kEveryInput = -1;  // As the number of an input.

struct Arguments;
using Command = ExitStatus (*)(const Arguments&);

struct Arguments {
  Command command = nullptr;
  DiagnosticsForm diagnostics = DiagnosticsForm::Text;
  std::string model;
  api::Options options;
  std::set<std::string> compile_flags;  // Those that were given, by name.

  std::string output_path;                                   // "-" is standard output.
  std::optional<api::Listing> listing;                       // To be written in place of a program.
  bool as_qdq = false;                                       // --emit onnx
  bool as_onnx_mlir = false;                                 // --EmitLib
  std::vector<std::pair<int64_t, Extents>> numbered_shapes;  // --shapeInformation

  std::string function;
  bool perf_map = false;
  std::vector<std::string> input_specs;
  std::vector<std::string> output_specs;
  std::vector<std::string> expected_specs;
  std::vector<std::string> inputs_folders;  // Only `bench` takes more than one.
  std::string outputs_folder;
  Thresholds thresholds;
  int64_t printed_elements = 1024;
  bool trace_steps = false;
  bool clipping = false;
  DebugArguments debug;
  SuiteArguments suite;
  TuneArguments tune;

  double seconds = 2;
  int callers = 1;
  bool profile = false;
  bool keep_on_device = false;
  std::string trace_path;
  bool json = false;
  bool nodes = false;

  bool gives_inputs() const { return !input_specs.empty() || !inputs_folders.empty(); }
};

// `words` follow the program's name. Returns none once it has answered --help or --version.
// Throws UsageError.
std::optional<Arguments> parse_arguments(const std::vector<std::string>& words);

// The commands. They throw Error and UsageError.
ExitStatus compile_command(const Arguments& arguments);
ExitStatus tune_command(const Arguments& arguments);
ExitStatus run_command(const Arguments& arguments);
ExitStatus bench_command(const Arguments& arguments);
ExitStatus inspect_command(const Arguments& arguments);
ExitStatus bisect_command(const Arguments& arguments);
ExitStatus reduce_command(const Arguments& arguments);
ExitStatus suite_command(const Arguments& arguments);
ExitStatus operators_command(const Arguments& arguments);
ExitStatus peak_command(const Arguments& arguments);

}  // namespace onnxc::tools::cli
