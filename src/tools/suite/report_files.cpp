#include <fmt/core.h>

#include <filesystem>
#include <string_view>

#include "base/support/file.h"
#include "base/support/text.h"
#include "tools/suite/report.h"

namespace onnxc::tools {
extern const char* const kReportHtml;  // The build embeds it.
}

namespace onnxc::tools::suite {
namespace {

std::string xml_escaped(std::string_view raw) {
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

std::string junit_outcome(const Row& row) {
  std::string details;
  for (const JobError& error : row.result.errors)
    for (const std::string_view line : split(error.message, "\n"))
      details += xml_escaped(line) + '\n';
  return fmt::format(R"(<{0} type="{1}" message="{2}">{3}{4}</{0}>)",
                     row.expected_to_fail ? "skipped" : "failure", name_of(*row.result.stage),
                     xml_escaped(row.result.errors.front().cause), details,
                     xml_escaped(row.command));
}

// An expected failure is a skipped test, as in pytest.
std::string to_junit(const Report& report) {
  std::string cases;
  int64_t failures = 0;
  int64_t skipped = 0;
  for (const Row& row : report.rows) {
    if (!row.passed()) ++(row.expected_to_fail ? skipped : failures);
    cases +=
        fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.6f}\">{}</testcase>\n",
                    name_of(report.engine), xml_escaped(row.name),
                    row.result.time_ms.value_or(0) / 1000, row.passed() ? "" : junit_outcome(row));
  }
  return fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="onnxc suite" tests="{}" failures="{}" errors="0" skipped="{}">
{}  </testsuite>
</testsuites>
)",
                     report.rows.size(), failures, skipped, cases);
}

// The page's script draws it from the JSON, in which no tag can then end or begin.
std::string to_html(const Report& report) {
  constexpr std::string_view kPlace = "\"the report\"";
  std::string data;
  for (const char c : to_json(report, false))
    data += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  std::string page = kReportHtml;
  return page.replace(page.find(kPlace), kPlace.size(), data);
}

using Format = std::string (*)(const Report&);

Format format_for(const std::string& path) {
  const std::string ending = lower_case(std::filesystem::path(path).extension().native());
  if (ending == ".md") return to_markdown;
  if (ending == ".xml") return to_junit;
  if (ending == ".html") return to_html;
  if (ending != ".json") return nullptr;
  return [](const Report& report) { return to_json(report); };
}

}  // namespace

bool names_a_report(const std::string& path) { return format_for(path) != nullptr; }

void write_reports(const Report& report, std::span<const std::string> paths) {
  FileGroup files;
  for (const std::string& path : paths) {
    make_folders(std::filesystem::path(path).parent_path());
    files.write(path, format_for(path)(report));
  }
  files.commit();
}

}  // namespace onnxc::tools::suite
