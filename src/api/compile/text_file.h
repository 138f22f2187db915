// Text files as users and their systems save them.
#pragma once

#include <string>

namespace onnxc::api {

// As UTF-8 with no byte-order mark, from UTF-8, UTF-16 or UTF-32. Throws Kind::FileUnreadable, with
// the line, for anything else.
std::string read_text_file(const std::string& path);

}  // namespace onnxc::api
