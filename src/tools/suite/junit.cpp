// The report as JUnit XML. An expected failure is a skipped test, as in pytest.
#include <fmt/core.h>

#include <string_view>

#include "base/support/text.h"
#include "tools/suite/report_files.h"

namespace onnxc::tools::suite {
namespace {

std::string escaped(std::string_view raw) {
  const std::string text = printable(raw);
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    // U+FFFE and U+FFFF are not characters in XML.
    if (text.compare(i, 3, "\xef\xbf\xbe") == 0 || text.compare(i, 3, "\xef\xbf\xbf") == 0) {
      result += "&#xfffd;";
      i += 2;
    } else if (std::string_view("<>&\"'").find(text[i]) != std::string_view::npos) {
      result += fmt::format("&#{};", static_cast<int>(text[i]));
    } else {
      result += text[i];
    }
  }
  return result;
}

std::string outcome(const Row& row) {
  std::string details;
  for (const JobError& error : row.result.errors)
    for (const std::string_view line : split(error.message, "\n")) details += escaped(line) + '\n';
  return fmt::format(R"(<{0} type="{1}" message="{2}">{3}{4}</{0}>)",
                     row.expected_to_fail ? "skipped" : "failure", name_of(*row.result.stage),
                     escaped(row.result.errors.front().cause), details, escaped(row.command));
}

}  // namespace

std::string to_junit(const Report& report) {
  std::string cases;
  int64_t failures = 0;
  int64_t skipped = 0;
  for (const Row& row : report.rows) {
    if (!row.passed()) ++(row.expected_to_fail ? skipped : failures);
    cases +=
        fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.6f}\">{}</testcase>\n",
                    name_of(report.engine), escaped(row.name),
                    row.result.time_ms.value_or(0) / 1000, row.passed() ? "" : outcome(row));
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="onnxc suite" tests="{}" failures="{}" errors="0" skipped="{}">
{}  </testsuite>
</testsuites>
)",
                     report.rows.size(), failures, skipped, cases);
}

}  // namespace onnxc::tools::suite
