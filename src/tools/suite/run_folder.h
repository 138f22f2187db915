// Where a run keeps each model's files, and its result as soon as there is one.
//
// Shards may share the folder. It holds only what has a name that starts with "onnxc-", so it may
// be any folder of the user's.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "tools/suite/entries.h"
#include "tools/suite/result.h"

namespace onnxc::tools::suite {

class RunFolder {
 public:
  explicit RunFolder(const Options& options);  // It changes no file.

  bool has_jobs(std::span<const Entry> entries) const;  // Whether `begin` would leave any to do.
  // Drops the entries' old results, unless the same run was interrupted or `options` say to resume.
  void begin(std::span<const Entry> entries) const;
  void finish() const;

  std::string fingerprint(const Entry& entry) const;
  std::string result_path(const Entry& entry) const;
  // None if its files or options have changed.
  std::optional<Result> stored(const Entry& entry) const;
  void store(const Entry& entry, const Result& result) const;

  std::string fresh_work_folder(const Entry& entry) const;

 private:
  std::string path_;
  std::string settings_;
  std::string unfinished_mark_;
  bool starts_anew_ = false;
};

void clean_up(const std::string& work_folder, Cleanup level);

}  // namespace onnxc::tools::suite
