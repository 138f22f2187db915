// The JSON that the suite writes, and reads again. docs/suite.md lists the report's fields.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/suite/report.h"

namespace onnxc::tools::suite {

void write_result(const std::string& path, const Result& result);
std::optional<Result> try_to_read_result(const std::string& path);

// ASCII alone, whatever bytes the names hold.
std::string to_json(const Report& report, bool indented = true);

// From that, or from the SHARK suite's report. Throws Error, naming the file.
Baseline read_baseline(const std::string& path);

// One line, for whoever has the model tried elsewhere and stores its result at `result_path`.
std::string job_line(const std::vector<std::string>& arguments, const std::string& result_path,
                     const std::string& fingerprint);

}  // namespace onnxc::tools::suite
