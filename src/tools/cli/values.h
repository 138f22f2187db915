// Reads a run's inputs, and prints, writes and compares its outputs, in iree-run-module's forms.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/support/file.h"
#include "runtime/format/plan.h"
#include "tools/cli/arguments.h"
#include "tools/inputs/inputs.h"

namespace onnxc::tools::cli {

// The values of --inputs and --input: the folder's files come first, and then the specs. Gives a
// set for each folder, or one if there is none.
std::vector<GivenInputs> read_inputs(const Arguments& arguments, std::span<const InputSlot> slots);

// For each result, a line "result[0]: hal.buffer_view" and a line that is a spec.
std::string format_results(std::span<const RuntimeValue> results, int64_t max_elements);

// What --output, --outputs and --expected-output ask for.
class OutputRequests {
 public:
  using Print = void (*)(std::string_view text);

  // Checks the specs and reads the expected values, so that a mistake shows before a long run.
  // Both arguments must outlive this object.
  OutputRequests(const Arguments& arguments, std::span<const plan::Port> ports);

  bool empty() const;

  // False if a result is not as expected. All are added to `files` even then.
  bool fulfil(std::span<const RuntimeValue> results, FileGroup& files, Print print) const;

 private:
  void read_expected();
  bool compare(std::span<const RuntimeValue> results, Print print) const;

  const Arguments& arguments_;
  std::span<const plan::Port> ports_;
  std::vector<std::optional<RuntimeValue>> expected_;  // None where a result is ignored.
};

}  // namespace onnxc::tools::cli
