#include "tools/cli/debugging.h"

#include <fmt/core.h>

#include <utility>

#include "tools/cli/inputs.h"
#include "tools/cli/model_file.h"
#include "tools/inputs/made_up_inputs.h"

namespace onnxc::tools::cli {

debug::Specimen read_specimen(const Arguments& arguments) {
  if (names_program(arguments))
    throw UsageError(fmt::format("'{}' is a program: give its .onnx model", arguments.model));
  onnx::Model model = read_model_to_keep(arguments).model;
  const frontend::ImportOptions& define = arguments.compile.import;
  GivenInputs inputs =
      arguments.gives_inputs()
          ? read_inputs(arguments, slots_of(model.graph, define.kept_inputs)).front()
          : make_up_inputs(model, define);
  return debug::make_specimen(std::move(model), std::move(inputs), define);
}

debug::BisectOptions bisect_options(const Arguments& arguments) {
  return {.compile = arguments.compile,
          .reference = {arguments.debug.against_onnx_runtime, arguments.debug.python},
          .tolerance = arguments.debug.tolerance,
          .threads = arguments.threads};
}

}  // namespace onnxc::tools::cli
