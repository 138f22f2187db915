#include "tools/suite/run_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <functional>

#include "base/support/file.h"
#include "tools/references/process.h"
#include "tools/suite/download.h"

namespace onnxc::tools::suite {
namespace {

namespace fs = std::filesystem;

std::string digest_of(const std::string& text) {
  return fmt::format("{:016x}", std::hash<std::string>()(text));
}

// The name itself where a file can have it.
std::string file_name_for(const std::string& name) {
  constexpr size_t kLongest = 120;
  std::string plain = name.substr(0, kLongest);
  for (char& c : plain)
    if (std::isalnum(static_cast<uint8_t>(c)) == 0 && c != '-' && (c != '.' || &c == plain.data()))
      c = '_';
  return plain == name ? plain : plain + '~' + digest_of(name);
}

}  // namespace

RunFolder::RunFolder(const Options& options)
    : path_(options.run_folder),
      settings_(
          shell_command(options.job.flags) +
          fmt::format(" {}", fs::last_write_time(own_executable()).time_since_epoch().count())) {
  // Models may come and go meanwhile, and onnxc may be rebuilt: the fingerprints see to that.
  const std::string run = shell_command(arguments_for(options, shell_command(options.names))) +
                          fmt::format("\n{}\n{}\n{}\n{}/{}", options.filter, options.tests_file,
                                      options.group, options.shard, options.shard_count);
  unfinished_mark_ = fmt::format("{}/onnxc-unfinished-{}", path_, digest_of(run));
  starts_anew_ = options.restart || (!options.resume && !fs::exists(unfinished_mark_));
}

bool RunFolder::has_jobs(std::span<const Entry> entries) const {
  return std::ranges::any_of(entries,
                             [&](const Entry& entry) { return starts_anew_ || !stored(entry); });
}

void RunFolder::begin(std::span<const Entry> entries) const {
  make_folders(path_ + "/onnxc-results");
  if (starts_anew_)
    for (const Entry& entry : entries) fs::remove(result_path(entry));
  write_file(unfinished_mark_, "");
}

void RunFolder::finish() const { fs::remove(unfinished_mark_); }

std::string RunFolder::fingerprint(const Entry& entry) const {
  return digest_of(settings_ + state_of(entry));
}

std::string RunFolder::result_path(const Entry& entry) const {
  return fmt::format("{}/onnxc-results/{}.json", path_, file_name_for(entry.name));
}

std::optional<Result> RunFolder::stored(const Entry& entry) const {
  std::optional<Result> result = try_to_read_result(result_path(entry));
  if (!result || result->fingerprint != fingerprint(entry)) return std::nullopt;
  // A download or a data file that was missing may be there now, and no fingerprint would show it.
  const std::string cause = result->errors.empty() ? "" : result->errors.front().cause;
  const bool lacked_a_file = cause.starts_with(onnxc::name_of(Kind::ExternalData)) ||
                             cause.starts_with(onnxc::name_of(Kind::FileUnreadable));
  if (lacked_a_file) return std::nullopt;
  const std::vector<std::string>& versions = result->file_versions;
  return !versions.empty() && has_moved(entry.remote, versions) ? std::nullopt : result;
}

void RunFolder::store(const Entry& entry, const Result& result) const {
  write_result(result_path(entry), result);
}

std::string RunFolder::fresh_work_folder(const Entry& entry) const {
  const fs::path folder = fs::absolute(path_) / kWorkFolderName / file_name_for(entry.name);
  clean_up(folder, Cleanup::Everything);
  make_folders(folder);
  return folder;
}

void clean_up(const std::string& work_folder, Cleanup level) {
  constexpr uintmax_t kLargeBytes = 500'000'000;
  std::error_code ignored;
  if (level == Cleanup::Everything) fs::remove_all(work_folder, ignored);
  std::vector<fs::path> dropped;
  for (const fs::directory_entry& each : fs::recursive_directory_iterator(work_folder, ignored)) {
    const fs::path ending = each.path().extension();
    if ((level >= Cleanup::LargeFiles && each.is_regular_file() &&
         each.file_size() >= kLargeBytes) ||
        (level >= Cleanup::CompiledFiles && (ending == ".mlir" || ending == ".vmfb")) ||
        (level >= Cleanup::AllButLogs && ending != ".log"))
      dropped.push_back(each.path());
  }
  for (const fs::path& path : dropped) fs::remove_all(path, ignored);
}

}  // namespace onnxc::tools::suite
