#include "tools/suite/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <algorithm>
#include <clocale>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>

#include "base/support/checked.h"
#include "base/support/file.h"
#include "base/support/memory.h"
#include "base/support/on_demand_library.h"
#include "tools/inputs/user_files.h"

namespace onnxc::tools::suite {
namespace {

namespace fs = std::filesystem;

// Weights hardly shrink at all; constant test data does, but is small.
constexpr int64_t kMaxGrowth = 200;
constexpr int64_t kAlwaysAllowedBytes = int64_t{64} << 20;
constexpr int64_t kBytesForAName = 4096;  // What even an empty file or a folder takes of a disk.

const OnDemandLibrary& library() {
  static const OnDemandLibrary kLibrary("libarchive.so.13", "libarchive13", "reading an archive");
  return kLibrary;
}

#define ONNXC_ARCHIVE(name) ONNXC_IMPORT(library(), archive_##name)

class Reader {
 public:
  Reader(const std::string& path, int64_t most_bytes, Growth growth = Growth::Modest)
      : path_(path),
        file_(MappedFile::open(path)),
        archive_(ONNXC_ARCHIVE(read_new)(), ONNXC_ARCHIVE(read_free)) {
    const int64_t modest =
        std::max(saturating_multiply(std::ssize(file_->bytes()), kMaxGrowth), kAlwaysAllowedBytes);
    room_ = limit_ = growth == Growth::Modest ? std::min(most_bytes, modest) : most_bytes;
    // Only these, since others would start outside programs.
    ONNXC_ARCHIVE(read_support_filter_gzip)(archive_.get());
    ONNXC_ARCHIVE(read_support_format_tar)(archive_.get());
    ONNXC_ARCHIVE(read_support_format_zip_seekable)(archive_.get());
    if (file_->bytes().empty()) refuse(Kind::DamagedModel, "it is empty");
    if (file_->text().starts_with("version https://git-lfs"))
      refuse(Kind::NotOnnx, "it is a Git LFS pointer, not the archive");
    check(ONNXC_ARCHIVE(read_open_memory)(archive_.get(), file_->bytes().data(),
                                          file_->bytes().size()));
  }

  // The name of the next regular file.
  std::optional<std::string> next() {
    // libarchive gives names in the thread's locale, and none that this cannot spell.
    static const locale_t kUtf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    while (true) {
      archive_entry* entry = nullptr;
      const locale_t before = ::uselocale(kUtf8);
      const int status = ONNXC_ARCHIVE(read_next_header)(archive_.get(), &entry);
      const char* name = status == ARCHIVE_OK || status == ARCHIVE_WARN
                             ? ONNXC_ARCHIVE(entry_pathname)(entry)
                             : nullptr;
      ::uselocale(before);
      if (status == ARCHIVE_EOF) return std::nullopt;
      check(status);
      if (name == nullptr || !stays_inside(name)) {
        refuse(Kind::DamagedModel,
               fmt::format("its entry '{}' would lie outside the folder that it is unpacked in",
                           name == nullptr ? "" : name));
      }
      const fs::path relative = name;
      use(kBytesForAName * std::distance(relative.begin(), relative.end()));
      if (ONNXC_ARCHIVE(entry_filetype)(entry) == AE_IFREG &&
          ONNXC_ARCHIVE(entry_hardlink)(entry) == nullptr)
        return name;
    }
  }

  // The next part of that file; empty at its end.
  std::string_view read() {
    const int64_t count = ONNXC_ARCHIVE(read_data)(archive_.get(), buffer_.data(), buffer_.size());
    if (count < 0) check(ARCHIVE_FATAL);
    use(count);
    return {buffer_.data(), static_cast<size_t>(count)};
  }

 private:
  [[noreturn]] void refuse(Kind kind, std::string_view cause) const {
    throw Error(kind, fmt::format("cannot unpack '{}': {}", path_, cause));
  }

  void check(int status) const {
    if (status >= ARCHIVE_WARN) return;
    const char* cause = ONNXC_ARCHIVE(error_string)(archive_.get());
    refuse(Kind::DamagedModel, cause == nullptr ? "it is damaged" : cause);
  }

  void use(int64_t bytes) {
    room_ -= bytes;
    if (room_ < 0)
      refuse(Kind::LimitExceeded, fmt::format("its files take over {} MB", limit_ >> 20));
  }

  std::string path_;
  std::shared_ptr<const MappedFile> file_;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  std::string buffer_ = std::string(size_t{1} << 20, '\0');
  int64_t limit_ = 0;
  int64_t room_ = 0;
};

}  // namespace

void unpack(const std::string& path, const std::string& folder) {
  make_folders(folder);
  Reader reader(path, static_cast<int64_t>(fs::space(folder).available / 2));
  while (const std::optional<std::string> name = reader.next()) {
    const fs::path target = fs::path(folder) / *name;
    make_folders(target.parent_path());
    AtomicFile file(target);
    for (std::string_view part = reader.read(); !part.empty(); part = reader.read())
      file.write(std::as_bytes(std::span(part)));
    file.commit();
  }
}

std::map<std::string, std::string> read_archive(const std::string& path, Growth growth) {
  Reader reader(path, memory_left() / 2, growth);  // A string that grows is there twice.
  std::map<std::string, std::string> files;
  while (const std::optional<std::string> name = reader.next()) {
    std::string& contents = files[*name];
    for (std::string_view part = reader.read(); !part.empty(); part = reader.read())
      contents += part;
  }
  return files;
}

}  // namespace onnxc::tools::suite
