// Tries test cases for `reduce`, each in a child process, so that a crash or a hang is one more
// result.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/debug/records.h"
#include "tools/debug/reduce.h"
#include "tools/references/cleanup.h"
#include "tools/references/process.h"

namespace onnxc::tools::debug {

struct AttemptOptions {
  BisectOptions onnxc;  // Without hooks: those cannot reach a child.
  std::string command;  // For a shell, in place of onnxc. It holds {model}, and perhaps {inputs}.
  std::string match;    // If not empty, only a failure that prints this counts.
  double seconds = 0;
};

class Attempts {
 public:
  explicit Attempts(AttemptOptions options);

  // Runs the command, or else `onnxc run` and then `onnxc bisect`. What fails first is from then on
  // the failure to keep.
  std::optional<Failure> find_failure(const TestCase& test_case);
  bool fails_alike(const TestCase& test_case);
  Computed compute(const TestCase& test_case);

  std::string repeat_command(const std::string& model, const std::string& inputs) const;
  int count() const { return count_; }

 private:
  enum class Tool : uint8_t { Command, Run, Bisect };

  std::vector<std::string> onnxc_words(const std::string& model, const std::string& inputs) const;
  ProcessResult execute(const TestCase& test_case, std::vector<std::string> argv, double seconds);
  ProcessResult compare_at_leisure(const TestCase& test_case);
  ProcessResult compute_into(Values& values, const TestCase& test_case, bool compiled);
  ProcessResult try_tool(const TestCase& test_case);
  std::vector<Failure> failures_of(const ProcessResult& result) const;

  AttemptOptions options_;
  TemporaryFolder folder_;
  std::string model_path_;
  std::string inputs_folder_;
  Tool tool_;
  std::string signature_;
  bool hangs_ = false;
  int count_ = 0;
};

}  // namespace onnxc::tools::debug
