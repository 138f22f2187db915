#include "tools/cli/model_file.h"

#include <fmt/core.h>

#include "base/support/paths.h"
#include "base/support/text.h"
#include "runtime/format/oxc_file.h"
#include "tools/cli/formatting.h"

namespace onnxc::tools::cli {
namespace {

bool is_program(const std::string& path) {
  if (is_named_onnx(path)) return false;
  if (lower_case(path).ends_with(".oxc")) return true;  // Without the magic, a damaged one.
  // Reading it as a model reports any error.
  const std::string start = try_read_start(path, sizeof(uint64_t)).value_or("");
  return runtime::has_program_magic(std::as_bytes(std::span(start)));
}

}  // namespace

bool is_named_onnx(const std::string& path) { return lower_case(path).ends_with(".onnx"); }

bool names_program(const Arguments& arguments) {
  if (!is_program(arguments.model)) return false;
  if (arguments.compile_flags.empty()) return true;
  throw UsageError(fmt::format("'{}' is compiled already, so {} cannot apply", arguments.model,
                               join(arguments.compile_flags, " and ")));
}

onnx::ModelFiles read_model_to_keep(const Arguments& arguments) {
  onnx::ModelFiles source = onnx::read_model_files(arguments.model);
  const bool traces = !arguments.trace_path.empty();
  const std::string& written = traces ? arguments.trace_path : arguments.output_path;
  for (const std::string& path : source.data_paths) {
    if (is_same_file(path, written)) {
      throw UsageError(fmt::format("{} '{}' would overwrite the model's external data",
                                   traces ? "--trace" : "-o", written));
    }
  }
  return source;
}

}  // namespace onnxc::tools::cli
