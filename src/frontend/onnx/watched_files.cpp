#include "frontend/onnx/watched_files.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/support/memory.h"

namespace onnxc::frontend::onnx {
namespace {

constexpr int64_t kMaxCopiedBytes = int64_t{256} << 20;  // Copying so much takes some 40 ms.
constexpr int64_t kSmallBytes = int64_t{1} << 20;        // Not worth asking what memory is left.
constexpr int64_t kRoomForACopy = 8;  // Times its size, so that it never starves the compile.

struct Version {
  std::pair<dev_t, ino_t> file;
  std::tuple<off_t, time_t, int64_t> contents;  // Its size, and when it was last written.

  bool operator==(const Version&) const = default;
};

std::optional<Version> version_of(const std::string& path) {
  struct stat status = {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return Version{{status.st_dev, status.st_ino},
                 {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec}};
}

// The deleter of a watched file's pointer, so that it goes wherever the file does.
struct Origin {
  std::shared_ptr<const MappedFile> contents;
  std::string path;
  Version version;
  bool is_mapped;

  void operator()(const MappedFile*) { contents.reset(); }
};

bool is_written_into(const Origin& origin) {
  if (!origin.is_mapped) return false;
  const std::optional<Version> now = version_of(origin.path);
  return now && now->file == origin.version.file && now->contents != origin.version.contents;
}

template <class Test>
const Origin* first_that(Files files, const Test& test) {
  for (const std::shared_ptr<const MappedFile>& file : files)
    if (const Origin* origin = std::get_deleter<Origin>(file); origin && test(*origin))
      return origin;
  return nullptr;
}

}  // namespace

bool is_worth_copying(int64_t bytes, int64_t copied) {
  if (bytes > kMaxCopiedBytes - copied) return false;
  const int64_t room = kRoomForACopy * (bytes + copied);
  return bytes + copied < kSmallBytes || (room < memory_left() && has_room_for(room));
}

std::shared_ptr<const MappedFile> open_watched(const std::string& path, bool map) {
  const std::optional<Version> version = version_of(path);
  std::shared_ptr<const MappedFile> file = map ? MappedFile::open(path) : MappedFile::read(path);
  if (!version) return file;  // Such as a pipe, which has been read whole.
  std::error_code error;
  return {file.get(), Origin{file, std::filesystem::absolute(path, error), *version, map}};
}

bool any_is_mapped(Files files) {
  return first_that(files, [](const Origin& origin) { return origin.is_mapped; }) != nullptr;
}

bool are_intact(Files files) { return first_that(files, is_written_into) == nullptr; }

void fail_as_changed(const std::string& path) {
  throw Error({.kind = Kind::FileUnreadable,
               .message = fmt::format("cannot read '{}': it changed while it was being read",
                                      printable(path)),
               .advice = "Try again once it is whole.",
               .stage = Stage::Read});
}

void require_intact(Files files) {
  if (const Origin* changed = first_that(files, is_written_into)) fail_as_changed(changed->path);
}

void require_one_version(Files files) {
  const auto differs = [](const Origin& origin) {
    return version_of(origin.path).value_or(origin.version) != origin.version;
  };
  if (const Origin* changed = first_that(files, differs)) fail_as_changed(changed->path);
}

}  // namespace onnxc::frontend::onnx
