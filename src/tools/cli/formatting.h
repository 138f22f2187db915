// Small pieces of the text that commands print.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/support/phrases.h"

namespace onnxc::tools::cli {

std::string format_bytes(int64_t bytes);  // "97.4 MB"

using Table = std::vector<std::vector<std::string>>;

// Indented lines of padded, printable cells. `alignment` has '<' or '>' for each column.
std::string format_table(const Table& rows, std::string_view alignment);

}  // namespace onnxc::tools::cli
