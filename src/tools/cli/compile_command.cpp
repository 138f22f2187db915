// `onnxc compile`.
#include <fmt/core.h>

#include "api/compile/qdq/qdq.h"
#include "api/compile/save.h"
#include "base/support/file.h"
#include "tools/cli/invocation.h"

namespace onnxc::tools::cli {
namespace {

bool goes_to_standard_output(const Arguments& arguments) {
  return arguments.output_path.empty() || arguments.output_path == "-";
}

void check_request(const Arguments& arguments) {
  const api::LibraryOptions& library = arguments.options.library;
  const bool is_library = api::is_library(arguments.output_path, library);
  if (names_program(arguments) && !is_library)
    throw UsageError(fmt::format("'{}' is compiled already", arguments.model));
  if (!arguments.listing && goes_to_standard_output(arguments))
    throw UsageError("a program needs a file to go to: give -o OUT");
  if (!arguments.as_qdq) as_usage_error([&] { api::refuse_model_name(arguments.output_path); });
  for (const api::Option& option : api::option_table()) {
    if (!is_library && option.scope == api::Option::Scope::Library &&
        option.is_set_in(arguments.options))
      throw UsageError(option.flag() + " goes with --emit so");
  }
}

}  // namespace

ExitStatus compile_command(const Arguments& arguments) {
  check_request(arguments);
  if (names_program(arguments)) {
    // Checked, or damaged weights would get a good checksum.
    api::save(runtime::read_program(arguments.model), arguments.output_path,
              arguments.options.library);
    return ExitStatus::Done;
  }
  with_model(arguments, [&](api::Model& model) {
    if (arguments.as_qdq)
      return api::save_as_qdq(model.source(), model.options().compile, arguments.output_path);
    if (!arguments.listing) return model.save(arguments.output_path);
    const std::string text = model.compile({.listing = arguments.listing}).listing;
    goes_to_standard_output(arguments) ? print(text) : write_file(arguments.output_path, text);
  });
  return ExitStatus::Done;
}

}  // namespace onnxc::tools::cli
