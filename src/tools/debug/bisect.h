// Finds the first node at which a compiled model departs from a reference, and the pass to blame.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/compile/pipeline.h"
#include "tools/debug/test_case.h"

namespace onnxc::tools::debug {

struct Reference {
  bool onnx_runtime = false;  // If not, the evaluator on the graph that -O0 runs.
  std::string python;
};

struct BisectOptions {
  api::CompileOptions compile;  // `define` is not used.
  api::Hooks hooks;             // For all but the reference.
  Reference reference;
  std::optional<double> tolerance;
  api::RunOptions run;
};

struct Finding {
  enum class Verdict : uint8_t {
    Same,
    Rounding,  // The outputs differ, but only as rounding can make them.
    OnlyNan,   // Nothing differs, but an output has no number to compare.
    WrongValues,
    ProgramFails,
    ReferenceFails,
  };
  Verdict verdict = Verdict::Same;
  std::vector<SourceNode> nodes;  // The first is to blame, and any others share its kernel.
  std::string pass;
  std::string kernel;
  std::string detail;
  std::string outputs;  // How the model's own outputs differ, if they do.
  double tolerance = 0;

  bool differs() const { return verdict >= Verdict::WrongValues; }
};

// Throws Kind::BadArgument for a precision whose roundings no reference makes.
void check_precision(const api::CompileOptions& options);

// If both sides fail, throws what the program did. Throws too if the reference runs out of memory.
Finding bisect(const TestCase& test_case, const BisectOptions& options);

}  // namespace onnxc::tools::debug
