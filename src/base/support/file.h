// Reading files into memory, and writing them whole or not at all.
#pragma once

#include <cstddef>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/support/diagnostic.h"

namespace onnxc::inline base {

// A read-only file in memory. It holds no descriptor, so thousands may be open at once.
class MappedFile {
 public:
  // Throws Kind::FileUnreadable with the path and the cause. An empty file gives no bytes.
  // Whoever writes into the file changes the bytes, and cutting it short makes reading them fatal.
  static std::shared_ptr<const MappedFile> open(const std::string& path);
  // The same, but a private copy, and a file that changes meanwhile is refused. One of 1 MB or more
  // is aligned to a page. May also throw Kind::OutOfMemory.
  static std::shared_ptr<const MappedFile> read(const std::string& path);
  // Stands for a file whose contents are in memory. `owner`, or else the caller, keeps them alive.
  static std::shared_ptr<const MappedFile> borrow(std::span<const std::byte> bytes,
                                                  std::shared_ptr<const void> owner);
  static std::shared_ptr<const MappedFile> holding(std::string contents);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;

  std::span<const std::byte> bytes() const { return bytes_; }
  std::string_view text() const {
    return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()};
  }

 private:
  MappedFile(std::span<const std::byte> bytes, std::shared_ptr<const void> owner)
      : bytes_(bytes), owner_(std::move(owner)) {}
  static std::shared_ptr<const MappedFile> load(const std::string& path, bool map);

  std::span<const std::byte> bytes_;
  std::shared_ptr<const void> owner_;
};

// `error`, met in the contents of `path`, as "cannot read 'PATH': ..." at Stage::Read. With a
// `kind`, that replaces the error's own. An error from opening the file already says all this.
Error reading_error(const Error& error, const std::string& path, std::optional<Kind> kind = {});

// The contents of a small file that may well be absent, such as those under /proc and /sys.
std::optional<std::string> try_read_file(const std::string& path);

// At most `count` bytes. None if it cannot be read, or is no regular file: that would use up a
// pipe.
std::optional<std::string> try_read_start(const std::string& path, size_t count);

// Writes beside `path` and renames on `commit`. Without a commit, `path` stays as it was.
// A symbolic link is followed, not replaced. A device or a pipe is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);  // All members throw Kind::WriteFailed.
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  // Appends `count` bytes, which `fill` writes straight into a mapping of the file. Returns false,
  // having done nothing, if the file cannot be mapped.
  bool try_write_mapped(size_t count, const std::function<void(std::span<std::byte>)>& fill);
  void commit();

 private:
  friend class FileGroup;

  void close();  // All of a commit but the renaming.
  void commit_revocably();
  void revoke() noexcept;
  void open_temporary();
  void check(bool succeeded) const;

  std::string path_;
  std::string replaced_path_;   // `path_` with links followed; empty when writing directly.
  std::string temporary_path_;  // Empty while the new file has no name.
  std::string old_path_;        // A second name of the file that is replaced.
  bool was_absent_ = false;
  int descriptor_ = -1;
};

void write_file(const std::string& path, std::string_view contents);  // Atomically.

// Writes several files, all of them or none.
// Without a commit that succeeds, every path stays as it was, but for devices and pipes.
// All members throw Kind::WriteFailed.
class FileGroup {
 public:
  // Write it before the next one is added. Of two with one path, the later stays.
  AtomicFile& add(const std::string& path);
  void write(const std::string& path, std::string_view contents);
  void commit();

 private:
  std::list<AtomicFile> files_;
};

// Under any names, and through any links. False if either is absent.
bool is_same_file(const std::string& a, const std::string& b);

// With those above it. An empty path is the working folder. Throws Kind::WriteFailed.
void make_folders(const std::string& path);

}  // namespace onnxc::inline base
