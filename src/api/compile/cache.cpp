#include "api/compile/cache.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <span>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include "api/compile/cache_key.h"
#include "api/session/session.h"
#include "base/support/checked.h"
#include "base/support/file.h"
#include "base/support/posix.h"
#include "base/support/text.h"
#include "frontend/onnx/watched_files.h"
#include "runtime/format/oxc_file.h"

namespace onnxc::api {
namespace {

namespace fs = std::filesystem;

// The cache's own folder, from which it may remove files. The one above may hold anything.
constexpr const char* kProgramsName = "programs";
constexpr const char* kSecretName = "secret";
constexpr int64_t kDefaultMegabytes = 4096;
constexpr size_t kMaxFiles = 1024;  // Each store lists them all.

int64_t size_limit(const Warn& warn) {
  const std::string limit = environment_variable("ONNXC_CACHE_MAX_MB");
  const int64_t megabytes = parse_number<int64_t>(limit).value_or(-1);
  if (megabytes < 0 && !limit.empty() && warn)
    warn(fmt::format("ONNXC_CACHE_MAX_MB is ignored: '{}' is not a whole number from 0 up", limit));
  return saturating_multiply(megabytes < 0 ? kDefaultMegabytes : megabytes, int64_t{1} << 20);
}

bool is_ours_alone(const struct stat& status) {
  return status.st_uid == ::geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

void make_private_folders(const fs::path& path) {
  fs::path prefix;
  for (const fs::path& part : path) ::mkdir((prefix /= part).c_str(), S_IRWXU);
}

Descriptor open_trusted_folder(int parent, const char* name, const fs::path& path,
                               const Warn& warn) {
  Descriptor folder(::openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct stat status = {};
  if (!folder || (::fstat(folder.number(), &status) == 0 && is_ours_alone(status))) return folder;
  if (warn)
    warn(fmt::format("the compile cache is ignored: other users can write to '{}'", path.native()));
  return Descriptor(-1);
}

// What an entry is called, or a file on its way to become one.
bool is_removable(const std::string& name) {
  return name.ends_with(".oxc") || (name.starts_with(".onnxc-") && name.ends_with(".tmp"));
}

// The folder of the compile cache: files that only this user can have written, bounded in size.
//
// Any number of processes may use it at once, with no locks: a file appears whole or not at all, is
// never written again, and stays readable for whoever has it open when it is removed.
class CacheFolder {
 public:
  // Makes it if need be. None if it cannot be used, or is not to be trusted.
  static std::optional<CacheFolder> open(const Warn& warn) {
    const fs::path path = cache_path();
    const int64_t max_bytes = size_limit(warn);
    if (path.empty() || max_bytes == 0) return std::nullopt;
    make_private_folders(path);
    const Descriptor top = open_trusted_folder(AT_FDCWD, path.c_str(), path, warn);
    if (!top) return std::nullopt;
    ::mkdirat(top.number(), kProgramsName, S_IRWXU);
    CacheFolder folder(open_trusted_folder(top.number(), kProgramsName, path / kProgramsName, warn),
                       max_bytes);
    if (!folder.descriptor_) return std::nullopt;
    if (folder.read_secret()) return folder;
    folder.make_secret();
    return folder.read_secret() ? std::optional(std::move(folder)) : std::nullopt;
  }

  const Secret& secret() const { return secret_; }  // Random, and made with the folder.

  // Counts as a use of the file. Null if there is none to trust.
  std::shared_ptr<const MappedFile> open(const std::string& name, bool map = false) const {
    const std::string path = path_of(name);
    struct stat status = {};
    if (::lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || !is_ours_alone(status))
      return nullptr;
    // Only the time of access: to another reader, a new time of change would mean new contents.
    const std::array<timespec, 2> times = {{{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}}};
    ::utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
    try {
      return map ? MappedFile::open(path) : MappedFile::read(path);
    } catch (const Error&) {
      return nullptr;
    }
  }

  // Makes room by removing what was used longest ago. Does nothing if it cannot.
  void store(const std::string& name, const std::vector<std::span<const std::byte>>& parts) const {
    int64_t bytes = 0;
    for (const auto& part : parts) bytes += std::ssize(part);
    if (bytes > max_bytes_) return;
    const std::string path = path_of(name);
    std::error_code error;
    fs::remove(path,
               error);  // It is damaged. If it is a link or a pipe, it must not be written to.
    if (error) return;
    shrink(max_bytes_ - bytes, kMaxFiles - 1);
    // The last of a disk's space is worth more to others.
    if (std::cmp_less(fs::space(path_of("."), error).available / 2, bytes)) return;
    try {
      AtomicFile file(path);
      for (const auto& part : parts) file.write(part);
      file.commit();
    } catch (const Error&) {
      return;
    }
    ::chmod(path.c_str(), S_IRUSR | S_IWUSR);
    shrink(max_bytes_, kMaxFiles);  // Other processes may have stored theirs meanwhile.
  }

 private:
  CacheFolder(Descriptor descriptor, int64_t max_bytes)
      : descriptor_(std::move(descriptor)), max_bytes_(max_bytes) {}

  // By way of the descriptor: the folder that was checked, whatever has been renamed above it
  // since.
  std::string path_of(const std::string& name) const {
    return fmt::format("/proc/self/fd/{}/{}", descriptor_.number(), name);
  }

  bool read_secret() {
    const std::shared_ptr<const MappedFile> file = open(kSecretName);
    if (!file || file->bytes().size() != secret_.size()) return false;
    std::copy_n(file->bytes().begin(), secret_.size(), secret_.begin());
    return true;
  }

  // Of processes that start at once, one makes it and the others use that.
  void make_secret() const {
    Secret secret;
    if (::getentropy(secret.data(), secret.size()) != 0) return;
    std::string draft = path_of(".onnxc-XXXXXX.tmp");
    const int file = ::mkostemps(draft.data(), std::strlen(".tmp"), O_CLOEXEC);
    if (file < 0) return;
    const bool written = ::write(file, secret.data(), secret.size()) == std::ssize(secret);
    if (::close(file) == 0 && written && ::link(draft.c_str(), path_of(kSecretName).c_str()) != 0) {
      const std::shared_ptr<const MappedFile> other = open(kSecretName);
      if (!other || other->bytes().size() != secret.size())
        ::rename(draft.c_str(), path_of(kSecretName).c_str());
    }
    ::unlink(draft.c_str());
  }

  void shrink(int64_t max_bytes, size_t max_files) const {
    std::vector<std::tuple<int64_t, int64_t, std::string, int64_t>> files;  // Time, path and size.
    int64_t total = 0;
    std::error_code error;
    for (fs::directory_iterator entry(path_of("."), error), end; entry != end;
         entry.increment(error)) {
      struct stat status = {};
      if (!is_removable(entry->path().filename()) || ::lstat(entry->path().c_str(), &status) != 0)
        continue;
      files.emplace_back(status.st_atim.tv_sec, status.st_atim.tv_nsec, entry->path(),
                         status.st_size);
      total += status.st_size;
    }
    std::sort(files.begin(), files.end(), std::greater());
    for (; !files.empty() && (total > max_bytes || files.size() > max_files); files.pop_back()) {
      const auto& [seconds, nanoseconds, path, size] = files.back();
      ::unlink(path.c_str());
      total -= size;
    }
  }

  Descriptor descriptor_;
  int64_t max_bytes_;
  Secret secret_ = {};
};

using Bytes = std::span<const std::byte>;

template <class T>
Bytes bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

void report(const Options& options, std::string_view stage) {
  if (options.compile.progress) options.compile.progress(stage);
}

std::shared_ptr<const runtime::Program> pack_and_load(runtime::Executable executable,
                                                      const Options& options) {
  report(options, "packing weights");
  return load_program(std::move(executable));
}

// A program file, and then a digest of its checksum and the key, so that none passes for another.
class Entry {
 public:
  Entry(const CacheFolder& folder, const Digest& key)
      : folder_(folder), key_(key), name_(fmt::format("{:016x}{:016x}.oxc", key[0], key[1])) {}

  // Null if it is absent or damaged.
  std::shared_ptr<const runtime::Program> load(bool map) const {
    const std::shared_ptr<const MappedFile> file = folder_.open(name_, map);
    if (!file) return nullptr;
    try {
      runtime::ProgramFile program = runtime::read_program(file);
      if (!std::ranges::equal(file->bytes().last(sizeof(Digest)), bytes_of(seal(program.checksum))))
        return nullptr;
      return load_program(std::move(program));
    } catch (const Error&) {
      return nullptr;  // Compiling meets the same error, and says more about it.
    }
  }

  void store(Bytes head, Bytes weights) const {
    const uint64_t checksum = runtime::program_checksum(head, weights);
    folder_.store(name_, {head, weights, bytes_of(checksum), bytes_of(seal(checksum))});
  }

 private:
  Digest seal(uint64_t checksum) const {
    return digest(folder_.secret(), {bytes_of(key_), bytes_of(checksum)});
  }

  const CacheFolder& folder_;
  Digest key_;
  std::string name_;
};

}  // namespace

std::string cache_path() {
  if (std::string chosen = environment_variable("ONNXC_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const std::string xdg = environment_variable("XDG_CACHE_HOME"); xdg.starts_with('/'))
    return xdg + "/onnxc";
  const std::string home = environment_variable("HOME");
  return home.starts_with('/') ? home + "/.cache/onnxc" : "";
}

CachedProgram load_or_compile(const onnx::ModelFiles& source, const Options& options,
                              const Warn& warn,
                              const std::function<runtime::Executable()>& compile) {
  // A model that comes without its files has nothing to be told from others by.
  const bool uses_cache = options.cache && !source.files.empty();
  const std::optional<std::string> description =
      uses_cache ? describe_compile(options) : std::nullopt;
  const std::optional<CacheFolder> folder = description ? CacheFolder::open(warn) : std::nullopt;
  if (!folder) return {pack_and_load(compile(), options)};

  const auto take_key = [&] {
    return onnx::while_intact(source.files,
                              [&] { return cache_key(folder->secret(), *description, source); });
  };
  const Digest key = take_key();
  const Entry entry(*folder, key);
  if (std::shared_ptr<const runtime::Program> program = entry.load(options.run.map))
    return {std::move(program), true};

  runtime::Executable executable = compile();
  const std::vector<std::byte> head = runtime::program_head(executable);
  std::shared_ptr<const runtime::Program> program = pack_and_load(std::move(executable), options);
  report(options, "writing to the cache");
  // A file's time does not show every write, and the caller's memory has none.
  if (take_key() != key) onnx::fail_as_changed(source.path.empty() ? "the model" : source.path);
  entry.store(head, program->weights());
  return {std::move(program)};
}

}  // namespace onnxc::api
