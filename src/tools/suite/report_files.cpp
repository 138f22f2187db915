#include "tools/suite/report_files.h"

#include <filesystem>
#include <string_view>

#include "base/support/file_group.h"
#include "base/support/paths.h"
#include "base/support/text.h"
#include "tools/suite/records.h"

namespace onnxc::tools {
extern const char* const kReportHtml;  // The build embeds it.
}

namespace onnxc::tools::suite {
namespace {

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

// The page's script draws it from the JSON, in which no tag can then end or begin.
std::string to_html(const Report& report) {
  constexpr std::string_view kPlace = "\"the report\"";
  std::string data;
  for (const char c : to_json(report, false))
    data += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  std::string page = kReportHtml;
  return page.replace(page.find(kPlace), kPlace.size(), data);
}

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
