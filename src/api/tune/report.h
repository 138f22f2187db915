// What tuning has found, for a terminal, for programs and for a browser.
#pragma once

#include <string>

#include "api/tune/tune.h"

namespace onnxc::api::tuning {

std::string to_text(const Result& result);
std::string to_json(const Result& result);  // One object, in ASCII. docs/tune.md lists its keys.
std::string to_html(const Result& result);  // One page that loads nothing, and has no script.

}  // namespace onnxc::api::tuning
