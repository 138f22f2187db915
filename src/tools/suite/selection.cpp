#include "tools/suite/selection.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>

#include "base/support/diagnostic.h"
#include "base/support/text.h"
#include "tools/inputs/user_files.h"

namespace onnxc::tools::suite {
namespace {

using Names = std::set<std::string>;

// As a shell completes it, Windows spells it, or a spreadsheet quotes it.
std::string as_a_name(std::string_view typed) {
  if (typed.size() > 1 && typed.front() == '"' && typed.back() == '"')
    typed = typed.substr(1, typed.size() - 2);
  std::string name(typed);
  std::replace(name.begin(), name.end(), '\\', '/');
  if (name.starts_with("./")) name.erase(0, 2);
  if (name.ends_with('/')) name.pop_back();
  return name;
}

// A line is one name, or else several with spaces between them.
Names read_names(const std::string& path, const Names& known, std::vector<std::string>& unmatched) {
  Names names;
  const auto take = [&](std::string_view typed) {
    const auto found = known.contains(std::string(typed)) ? known.find(std::string(typed))
                                                          : known.find(as_a_name(typed));
    if (found != known.end()) names.insert(*found);
    return found != known.end();
  };
  for (std::string line : read_lines(path)) {
    if (take(line)) continue;
    RE2::Replace(&line, R"((^|\s+)#.*)", "");
    if (take(line)) continue;
    for (const std::string_view word : split(line, " \t"))
      if (!take(word)) unmatched.emplace_back(word);
  }
  return names;
}

std::vector<Entry> named_entries(const Options& options) {
  std::vector<Entry> entries;
  for (const std::string& name : Names(options.names.begin(), options.names.end())) {
    std::optional<Entry> entry = find_entry(options.folder, name);
    if (!entry)
      throw Error(Kind::BadArgument,
                  fmt::format("'{}' has no model named '{}'", options.folder, name));
    entries.push_back(std::move(*entry));
  }
  return entries;
}

void apply_filter(const std::string& filter, std::vector<Entry>& entries) {
  RE2::Options quiet;
  quiet.set_log_errors(false);
  const RE2 pattern(filter, quiet);
  if (!pattern.ok())
    throw Error(Kind::BadArgument,
                fmt::format("'{}' is no regular expression: {}", filter, pattern.error()));
  std::erase_if(entries, [&](const Entry& entry) {
    return !pattern.Match(entry.name, 0, entry.name.size(), RE2::ANCHOR_START, nullptr, 0);
  });
}

bool lies_in(const Entry& entry, const std::string& group) {
  const std::filesystem::path folder = std::filesystem::path(entry.name).parent_path();
  return std::find(folder.begin(), folder.end(), group) != folder.end();
}

}  // namespace

Selection select_entries(const Options& options) {
  Selection selection = {options.names.empty() ? find_entries(options.folder)
                                               : named_entries(options)};
  std::vector<Entry>& entries = selection.entries;
  Names known;
  for (const Entry& entry : entries) known.insert(entry.name);
  if (!options.tests_file.empty()) {
    const Names listed = read_names(options.tests_file, known, selection.unmatched);
    std::erase_if(entries, [&](const Entry& entry) { return !listed.contains(entry.name); });
  }
  if (!options.expected_failures_file.empty())
    selection.expected_failures =
        read_names(options.expected_failures_file, known, selection.unmatched);
  if (options.names.empty()) {
    selection.all_names = known;
  } else {
    selection.unmatched.clear();
  }
  apply_filter(options.filter, entries);
  if (!options.group.empty() && options.group != "all")
    std::erase_if(entries, [&](const Entry& entry) { return !lies_in(entry, options.group); });

  if (known.empty()) {
    throw Error({.kind = Kind::BadArgument,
                 .message = fmt::format("'{}' holds no models", options.folder),
                 .expected = ".onnx files, .tar.gz or .zip archives of them, or a manifest.json"});
  }
  if (entries.empty()) {
    throw Error({.kind = Kind::BadArgument,
                 .message = "the filter and the tests file leave no model",
                 .found = selection.unmatched.empty() ? "" : name_list(selection.unmatched),
                 .expected = name_list({known.begin(), known.end()})});
  }
  std::vector<Entry> shard;
  for (size_t i = options.shard - 1; i < entries.size(); i += options.shard_count)
    shard.push_back(entries[i]);
  entries = std::move(shard);
  return selection;
}

}  // namespace onnxc::tools::suite
