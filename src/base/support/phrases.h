// Small pieces of messages.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace onnxc::inline base {

inline std::string join(std::span<const std::string> items, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) text.append(i == 0 ? "" : separator).append(items[i]);
  return text;
}

// "1 input", "2 inputs"
inline std::string count_of(size_t count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

}  // namespace onnxc::inline base
