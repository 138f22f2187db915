// Results go to standard output; diagnostics and progress to standard error.
#pragma once

#include <string_view>

namespace onnxc::tools::cli {

void print(std::string_view text);  // Throws Kind::WriteFailed, as for a closed pipe.
void note(std::string_view text);   // A failure is ignored: there is nowhere left to report it.

}  // namespace onnxc::tools::cli
