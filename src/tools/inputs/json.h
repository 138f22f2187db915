// JSON for the tools. It is slow to compile, so only source files include this.
#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <string>

#include "base/support/diagnostic.h"
#include "tools/inputs/user_files.h"

namespace onnxc::tools {

using Json = nlohmann::ordered_json;

inline Json unless_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }

inline Json source_json(const SourceNode& node) {
  return {{"name", node.name}, {"op_type", node.op_type}, {"opset", node.opset}};
}

inline std::string text_at(const Json& json, const char* key) {
  return json.contains(key) && json[key].is_string() ? json[key].get<std::string>() : "";
}

// ASCII alone, whatever bytes its strings hold. With no indent, on one line.
inline std::string text_of(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace) + '\n';
}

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

}  // namespace onnxc::tools
