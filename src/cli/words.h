// The parts of the command line's syntax that CLI11 does not know.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "cli/reporter.h"
#include "tensor/tensor.h"

namespace onnxc::cli {

// Replaces each --flagfile by its lines, spells flags with hyphens, and gives `--flag=` its empty
// value as a word of its own.
std::vector<std::string> normalize_words(const std::vector<std::string>& words);

// What --diagnostics asks for, even if the other words are wrong.
DiagnosticsForm diagnostics_form_in(const std::vector<std::string>& words);

// Both throw UsageError.
std::pair<std::string, Extents> parse_shape(const std::string& text);  // "x=1x3x224x224"
std::pair<std::string, int64_t> parse_dim(const std::string& text);    // "batch=8"

}  // namespace onnxc::cli
