// The parts of the command line's syntax that CLI11 does not know.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/tensor/tensor.h"
#include "tools/cli/console.h"

namespace onnxc::tools::cli {

// Replaces each --flagfile by its lines, spells flags with hyphens, and gives `--flag=` its empty
// value as a word of its own. With --EmitLib, the command is `compile`.
std::vector<std::string> normalize_words(const std::vector<std::string>& words);

// What --diagnostics asks for, even if the other words are wrong.
DiagnosticsForm diagnostics_form_in(const std::vector<std::string>& words);

// onnx-mlir's "0:1x3x224x224,1:1x-1": the numbers of inputs, with their shapes. Throws UsageError.
inline constexpr int64_t kEveryInput = -1;
std::vector<std::pair<int64_t, Extents>> parse_shape_information(const std::string& text);

}  // namespace onnxc::tools::cli
