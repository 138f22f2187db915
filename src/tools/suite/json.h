// JSON for the two source files of the suite that read and write it.
#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <string>

#include "base/support/diagnostic.h"
#include "tools/inputs/user_files.h"

namespace onnxc::tools::suite {

using Json = nlohmann::ordered_json;

// Gives `read` the file's contents. What is wrong with them becomes an Error that names the file.
template <class Read>
auto read_json_file(const std::string& path, const Read& read) {
  const std::string text = read_text_file(path);
  const auto refusal = [&](std::string_view cause) {
    return Error(Kind::BadArgument, fmt::format("cannot read '{}': {}", path, cause));
  };
  try {
    return read(Json::parse(text, nullptr, true, true));
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw refusal(message.substr(message.find("] ") + 2));  // After the library's own number.
  } catch (const Error& error) {
    throw refusal(error.diagnostics().front().message);
  }
}

}  // namespace onnxc::tools::suite
