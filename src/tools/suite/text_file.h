// Text as editors save it.
#pragma once

#include <string>
#include <vector>

namespace onnxc::tools::suite {

// As UTF-8 with no byte-order mark, from that or from UTF-16. Throws Kind::FileUnreadable.
std::string read_text_file(const std::string& path);

// Those that are not blank, without the spaces around them.
std::vector<std::string> lines_of(const std::string& text);

}  // namespace onnxc::tools::suite
