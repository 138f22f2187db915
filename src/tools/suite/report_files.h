// The forms of a report. In each, whatever comes from a model stays text.
#pragma once

#include <span>
#include <string>

#include "tools/suite/report.h"

namespace onnxc::tools::suite {

std::string to_markdown(const Report& report);
std::string to_junit(const Report& report);
std::string to_html(const Report& report);

bool names_a_report(const std::string& path);  // Whether it ends in .md, .json, .xml or .html.
void write_reports(const Report& report, std::span<const std::string> paths);  // All, or none.

}  // namespace onnxc::tools::suite
