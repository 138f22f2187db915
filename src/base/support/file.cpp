#include "base/support/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <ranges>
#include <system_error>
#include <tuple>

#include "base/support/memory.h"
#include "base/support/posix.h"
#include "base/support/thread_pool.h"

namespace onnxc::inline base {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;                 // Less the umask.
constexpr size_t kBytesWorthPages = size_t{1} << 20;  // A process may hold only 65,000 mappings.

Descriptor open_to_read(const std::string& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY));
}

std::optional<std::string> read_all(int descriptor, size_t expected_size) {
  std::string contents(expected_size + 1, '\0');
  size_t size = 0;
  while (true) {
    if (size == contents.size()) contents.resize(std::max<size_t>(2 * size, 4096));
    const ssize_t count = ::read(descriptor, contents.data() + size, contents.size() - size);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return std::nullopt;
    size += std::max<ssize_t>(count, 0);
  }
  contents.resize(size);
  return contents;
}

std::string cannot_read(const std::string& path, std::string_view cause) {
  return fmt::format("cannot read '{}': {}", printable(path), cause);
}

[[noreturn]] void fail_reading(const std::string& path, std::string_view cause) {
  throw Error(Kind::FileUnreadable, cannot_read(path, cause));
}

// It may be less if the file has shrunk. Negative on an error.
ssize_t read_at(int descriptor, std::span<std::byte> to, off_t offset) {
  ssize_t done = 0;
  while (done < std::ssize(to)) {
    const ssize_t count = ::pread(descriptor, &to[done], to.size() - done, offset + done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return count;
    done += std::max<ssize_t>(count, 0);
  }
  return done;
}

[[noreturn]] void fail_as_changed(const std::string& path) {
  throw Error({.kind = Kind::FileUnreadable,
               .message = cannot_read(path, "it changed while it was being read"),
               .advice = "Try again once it is whole."});
}

// Clearing pages and copying into them both go faster on several threads.
std::shared_ptr<const MappedFile> copy_to_pages(const std::string& path, int descriptor,
                                                int64_t size) {
  constexpr int64_t kPieceBytes = int64_t{8} << 20;
  const MemoryClaim claim(size);
  const std::span<std::byte> pages = map_pages(size);
  if (pages.empty()) fail_to_allocate(size);
  const std::shared_ptr<void> owner(pages.data(),
                                    [pages](void* at) { ::munmap(at, pages.size()); });
  std::vector<int64_t> starts;
  for (int64_t start = 0; start < size; start += kPieceBytes) starts.push_back(start);
  ThreadPool pool(static_cast<int>(std::min<int64_t>(std::ssize(starts), available_threads())));
  share_out(pool, starts, [&](int64_t start) {
    const auto piece = pages.subspan(start, std::min(kPieceBytes, size - start));
    const ssize_t count = read_at(descriptor, piece, start);
    if (count < 0) fail_reading(path, last_error());
    if (count < std::ssize(piece)) fail_as_changed(path);
  });
  ::mprotect(pages.data(), pages.size(), PROT_READ);
  return MappedFile::borrow(pages.first(size), owner);
}

bool has_changed(int descriptor, const struct stat& before) {
  const auto state = [](const struct stat& status) {
    return std::tuple(status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
  };
  struct stat now = {};
  return S_ISREG(before.st_mode) && ::fstat(descriptor, &now) == 0 && state(now) != state(before);
}

// While it lives, a closed pipe or a limit on file size fails this thread's writes, and does not
// kill a process whose signals are not ours to ignore.
class NoWriteSignals {
 public:
  NoWriteSignals() {
    ::sigemptyset(&held_);
    for (const int signal : kSignals) ::sigaddset(&held_, signal);
    ::pthread_sigmask(SIG_BLOCK, &held_, &before_);
    for (const int signal : kSignals)
      if (::sigismember(&before_, signal) == 1) ::sigdelset(&held_, signal);
  }
  NoWriteSignals(const NoWriteSignals&) = delete;
  NoWriteSignals& operator=(const NoWriteSignals&) = delete;
  ~NoWriteSignals() {
    const timespec at_once = {};
    while (::sigtimedwait(&held_, nullptr, &at_once) > 0) continue;
    ::pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  static constexpr std::array kSignals = {SIGPIPE, SIGXFSZ};
  sigset_t held_ = {};
  sigset_t before_ = {};
};

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// The name that a new file must take to replace `path`. Empty if `path` is no regular file, or
// stands for an open descriptor as /dev/stdout does.
fs::path name_to_replace(fs::path path) {
  std::error_code error;
  const fs::file_type type = fs::status(path, error).type();
  if (type != fs::file_type::regular && type != fs::file_type::not_found) return {};
  while (fs::is_symlink(path, error)) {  // A cycle of links has neither of the types above.
    const fs::path folder = fs::canonical(folder_of(path), error);
    if (folder.native().starts_with("/proc/")) return {};
    path = folder / fs::read_symlink(path, error);
  }
  return path;
}

// The first free name beside `path` on which `create` succeeds; empty if it fails otherwise.
template <class Create>
std::string claim_name_beside(const fs::path& path, const Create& create) {
  static std::atomic<uint64_t> count = 0;  // A group of files holds many names at once.
  while (true) {
    std::string name = folder_of(path) / fmt::format(".onnxc-{}-{}.tmp", ::getpid(), count++);
    if (create(name.c_str())) return name;
    if (errno != EEXIST) return {};
  }
}

// A file that is still open has no name, and so vanishes if the process is killed. But a process
// may hold only so many.
constexpr size_t kMaxOpenFiles = 32;

}  // namespace

std::shared_ptr<const MappedFile> MappedFile::open(const std::string& path) {
  return load(path, true);
}

std::shared_ptr<const MappedFile> MappedFile::read(const std::string& path) {
  return load(path, false);
}

std::shared_ptr<const MappedFile> MappedFile::load(const std::string& path, bool map) {
  const Descriptor input = open_to_read(path);
  struct stat status = {};
  if (!input || ::fstat(input.number(), &status) != 0)
    fail_reading(path, errno == ENOENT ? "it does not exist" : last_error());
  if (S_ISDIR(status.st_mode)) fail_reading(path, "it is a directory");
  if (S_ISCHR(status.st_mode) || S_ISBLK(status.st_mode)) fail_reading(path, "it is a device");

  const auto size = static_cast<size_t>(status.st_size);
  if (map && S_ISREG(status.st_mode) && size > 0) {
    void* data = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, input.number(), 0);
    if (data != MAP_FAILED) {
      return borrow({static_cast<const std::byte*>(data), size},
                    {data, [size](void* mapping) { ::munmap(mapping, size); }});
    }
    if (errno == ENOMEM) throw Error(Kind::OutOfMemory, cannot_read(path, last_error()));
  }
  std::shared_ptr<const MappedFile> copy;
  if (S_ISREG(status.st_mode) && size >= kBytesWorthPages) {
    copy = copy_to_pages(path, input.number(), status.st_size);
  } else if (std::optional<std::string> contents = read_all(input.number(), size)) {
    copy = holding(std::move(*contents));
  } else {
    fail_reading(path, last_error());
  }
  if (has_changed(input.number(), status)) fail_as_changed(path);
  return copy;
}

std::shared_ptr<const MappedFile> MappedFile::borrow(std::span<const std::byte> bytes,
                                                     std::shared_ptr<const void> owner) {
  return std::shared_ptr<const MappedFile>(new MappedFile(bytes, std::move(owner)));
}

std::shared_ptr<const MappedFile> MappedFile::holding(std::string contents) {
  const auto owner = std::make_shared<const std::string>(std::move(contents));
  return borrow(std::as_bytes(std::span(*owner)), owner);
}

Error reading_error(const Error& error, const std::string& path, std::optional<Kind> kind) {
  Diagnostic diagnostic = error.diagnostics().front();
  diagnostic.stage = Stage::Read;
  if (diagnostic.kind != Kind::FileUnreadable && diagnostic.kind != Kind::OutOfMemory) {
    if (kind && diagnostic.kind != Kind::LimitExceeded) diagnostic.kind = *kind;
    diagnostic.message = cannot_read(path, diagnostic.message);
  }
  return Error(std::move(diagnostic));
}

std::optional<std::string> try_read_file(const std::string& path) {
  const Descriptor input = open_to_read(path);
  return input ? read_all(input.number(), 0) : std::nullopt;
}

std::optional<std::string> try_read_start(const std::string& path, size_t count) {
  std::error_code absent;
  if (!fs::is_regular_file(path, absent)) return std::nullopt;
  std::string start(count, '\0');
  const ssize_t size =
      read_at(open_to_read(path).number(), std::as_writable_bytes(std::span(start)), 0);
  return size < 0 ? std::nullopt : std::optional(start.substr(0, size));
}

AtomicFile::AtomicFile(std::string path)
    : path_(std::move(path)), replaced_path_(name_to_replace(path_)) {
  if (replaced_path_.empty()) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
  } else {
    open_temporary();
  }
  check(descriptor_ >= 0);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_path_.empty()) ::unlink(temporary_path_.c_str());
  if (!old_path_.empty()) ::unlink(old_path_.c_str());
}

void AtomicFile::open_temporary() {
  constexpr int kFlags = O_RDWR | O_CLOEXEC;
  // A file without a name vanishes even if the process is killed. Naming it later needs /proc.
  if (::access("/proc/self/fd", X_OK) == 0)
    descriptor_ = ::open(folder_of(replaced_path_).c_str(), kFlags | O_TMPFILE, kNewFileMode);
  if (descriptor_ < 0) {
    temporary_path_ = claim_name_beside(replaced_path_, [this](const char* name) {
      descriptor_ = ::open(name, kFlags | O_CREAT | O_EXCL, kNewFileMode);
      return descriptor_ >= 0;
    });
  }
  // A private file stays private. Not every file system has modes, so this may fail.
  struct stat old = {};
  if (descriptor_ >= 0 && ::stat(replaced_path_.c_str(), &old) == 0)
    ::fchmod(descriptor_, old.st_mode & ACCESSPERMS);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  const NoWriteSignals no_signals;
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
    check(count >= 0 || errno == EINTR);
    bytes = bytes.subspan(std::max<ssize_t>(count, 0));
  }
}

bool AtomicFile::try_write_mapped(size_t count,
                                  const std::function<void(std::span<std::byte>)>& fill) {
  if (replaced_path_.empty()) return false;
  const off_t offset = ::lseek(descriptor_, 0, SEEK_CUR);
  check(offset >= 0);
  // With its blocks reserved, a full disk cannot show as a signal.
  if (const NoWriteSignals no_signals;
      ::fallocate(descriptor_, 0, offset, static_cast<off_t>(count)) != 0)
    return false;
  const off_t lead = offset % ::sysconf(_SC_PAGESIZE);
  const size_t length = lead + count;
  void* start =
      ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, offset - lead);
  if (start == MAP_FAILED) return false;
  const auto unmap = [length](void* address) { ::munmap(address, length); };
  const std::unique_ptr<void, decltype(unmap)> mapping(start, unmap);
  fill({static_cast<std::byte*>(start) + lead, count});
  check(::lseek(descriptor_, static_cast<off_t>(count), SEEK_CUR) >= 0);
  return true;
}

void AtomicFile::close() {
  if (descriptor_ < 0) return;
  if (!replaced_path_.empty() && temporary_path_.empty()) {
    const std::string unnamed = fmt::format("/proc/self/fd/{}", descriptor_);
    temporary_path_ = claim_name_beside(replaced_path_, [&](const char* name) {
      return ::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
    check(!temporary_path_.empty());
  }
  check(::close(std::exchange(descriptor_, -1)) == 0);
}

void AtomicFile::commit() {
  close();
  if (replaced_path_.empty()) return;
  check(::rename(temporary_path_.c_str(), replaced_path_.c_str()) == 0);
  temporary_path_.clear();
}

void AtomicFile::commit_revocably() {
  if (replaced_path_.empty()) return;
  const char* path = replaced_path_.c_str();
  if (::renameat2(AT_FDCWD, temporary_path_.c_str(), AT_FDCWD, path, RENAME_EXCHANGE) == 0) {
    std::swap(old_path_, temporary_path_);
    return;
  }
  // There is no old file, or the file system cannot exchange two, as NFS cannot.
  check(errno == ENOENT || errno == EINVAL || errno == ENOSYS);
  old_path_ = claim_name_beside(path, [&](const char* name) { return ::link(path, name) == 0; });
  was_absent_ = old_path_.empty() && errno == ENOENT;
  commit();
}

void AtomicFile::revoke() noexcept {
  if (!temporary_path_.empty()) return;  // It has replaced nothing.
  if (was_absent_) ::unlink(replaced_path_.c_str());
  if (!old_path_.empty()) ::rename(old_path_.c_str(), replaced_path_.c_str());
  old_path_.clear();  // If that has failed, it is the only name left.
}

void AtomicFile::check(bool succeeded) const {
  if (succeeded) return;
  const std::string cause = errno == ENOENT ? "its folder does not exist" : last_error();
  throw Error({.kind = Kind::WriteFailed,
               .message = fmt::format("cannot write '{}': {}", printable(path_), cause),
               .stage = Stage::Write});
}

void write_file(const std::string& path, std::string_view contents) {
  AtomicFile file(path);
  file.write(std::as_bytes(std::span(contents)));
  file.commit();
}

AtomicFile& FileGroup::add(const std::string& path) {
  if (files_.size() > kMaxOpenFiles) files_.back().close();
  return files_.emplace_back(path);
}

void FileGroup::write(const std::string& path, std::string_view contents) {
  add(path).write(std::as_bytes(std::span(contents)));
}

void FileGroup::commit() {
  for (AtomicFile& file : files_) file.close();
  try {
    for (AtomicFile& file : files_) file.commit_revocably();
  } catch (...) {
    for (AtomicFile& file : std::views::reverse(files_)) file.revoke();
    throw;
  }
  files_.clear();
}

bool is_same_file(const std::string& a, const std::string& b) {
  std::error_code absent;
  return fs::equivalent(a, b, absent);
}

void make_folders(const std::string& path) {
  std::error_code error;
  if (!path.empty()) fs::create_directories(path, error);
  if (error)
    throw Error(Kind::WriteFailed, "cannot make the folder '" + path + "': " + error.message());
}

}  // namespace onnxc::inline base
