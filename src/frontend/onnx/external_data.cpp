#include "frontend/onnx/external_data.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "base/support/diagnostic.h"
#include "frontend/onnx/identify.h"
#include "frontend/onnx/watched_files.h"

namespace onnxc::frontend::onnx {
namespace {

namespace fs = std::filesystem;

// The cache in which huggingface_hub keeps what it downloads. Its files are reached by links:
//
//   models--org--name/snapshots/COMMIT/model.onnx_data  ->  models--org--name/blobs/ETAG
//   models--org--name/blobs/ETAG                        ->  blobs/ab/abHASH
//
// The second link is there only for large files, which all repositories share.
constexpr size_t kMaxLinks = 40;  // As in Linux.
constexpr size_t kHashDigits = 64;

// `path`, and where each link leads from there. No folder in these is a link.
std::vector<fs::path> hops_from(fs::path path) {
  std::vector<fs::path> hops;
  std::error_code error;
  while (hops.size() <= kMaxLinks) {
    const fs::path folder = fs::canonical(fs::absolute(path, error).parent_path(), error);
    if (error) break;
    hops.push_back(folder / path.filename());
    path = folder / fs::read_symlink(hops.back(), error);
    if (error) break;
  }
  return hops;
}

bool is_repository(const fs::path& folder) {
  const std::string name = folder.filename();
  return name.starts_with("models--") || name.starts_with("datasets--") ||
         name.starts_with("spaces--");
}

bool is_shared_blob(const fs::path& file, const fs::path& repository) {
  const fs::path store = repository.parent_path() / "blobs";
  const std::string hash = file.filename();
  std::error_code error;
  return hash.size() == kHashDigits &&
         hash.find_first_not_of("0123456789abcdef") == std::string::npos &&
         file == store / hash.substr(0, 2) / hash &&
         fs::is_regular_file(fs::symlink_status(store / ".huggingface-shared-blobs", error));
}

// Empty if the last of `hops` is no blob, or is a shared one that no repository's link led to.
fs::path repository_of_blob(const std::vector<fs::path>& hops) {
  for (size_t i = hops.size() - std::min<size_t>(hops.size(), 2); i < hops.size(); ++i) {
    const fs::path folder = hops[i].parent_path();
    fs::path repository = folder.parent_path();
    if (folder.filename() == "blobs" && is_repository(repository) &&
        (i + 1 == hops.size() || is_shared_blob(hops.back(), repository)))
      return repository;
  }
  return {};
}

// Whether `file` leads to a blob of a cached repository in which `other`, or a link on the way to
// it, lies too. Both must exist.
bool is_blob_of_same_repository(const fs::path& file, const fs::path& other) {
  const fs::path repository = repository_of_blob(hops_from(file));
  const std::vector<fs::path> hops = hops_from(other);
  return !repository.empty() && std::any_of(hops.begin(), hops.end(), [&](const fs::path& hop) {
    return hop.native().starts_with((repository / "").native());
  });
}

// Other files are always copied, since Linux allows a process only about 65,000 mappings.
constexpr int64_t kMinMappedBytes = int64_t{64} * 1024;
constexpr size_t kMaxMappings = 16384;

constexpr std::string_view kKeepInside = "keep the data files in the model's folder or below it";

[[noreturn]] void fail(std::string_view user, const std::string& location, std::string_view cause,
                       std::string_view advice) {
  throw Error(
      {.kind = Kind::ExternalData,
       .message = fmt::format("{} has its data in '{}', {}", user, printable(location), cause),
       .advice = std::string(advice)});
}

bool lies_under(const fs::path& path, const fs::path& folder) {
  return !folder.empty() &&
         std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
             folder.end();
}

fs::path resolve(const fs::path& model, const std::string& location, std::string_view user) {
  const fs::path relative = fs::path(location).lexically_normal();
  if (model.empty()) fail(user, location, "so the model must be read from its file", "");
  if (location.empty() || location.find('\0') != std::string::npos)
    fail(user, location, "which is not a file name", "");
  if (relative.is_absolute()) fail(user, location, "which is an absolute path", kKeepInside);
  if (*relative.begin() == "..")
    fail(user, location, "which is outside the model's folder", kKeepInside);

  std::error_code error;
  const fs::path folder = fs::canonical(fs::absolute(model, error).parent_path(), error);
  if (error)
    fail(user, location, fmt::format("and there is no folder '{}'", model.parent_path().native()),
         "");
  const fs::path target_folder =
      model.filename() == "." ? folder : fs::canonical(model, error).parent_path();
  fs::path real = fs::canonical(folder / location, error);
  if (error == std::errc::no_such_file_or_directory) {
    fail(user, location, "which does not exist",
         fmt::format("put the data file that came with the model in '{}'", folder.native()));
  }
  if (error) fail(user, location, "which cannot be reached: " + error.message(), "");
  if (!lies_under(real, folder) && !lies_under(real, target_folder) &&
      !is_blob_of_same_repository(folder / location, model))
    fail(user, location, "which is a link that leads outside the model's folder", kKeepInside);
  if (!fs::is_regular_file(real, error)) fail(user, location, "which is not a regular file", "");
  return real;
}

}  // namespace

std::shared_ptr<const MappedFile> ExternalData::open(const std::string& location,
                                                     std::string_view user) {
  for (const fs::path& name : {fs::path(location), fs::path(location).lexically_normal()})
    if (const auto found = given_.find(name); found != given_.end()) return found->second;
  const fs::path real = resolve(model_path_, location, user);
  std::shared_ptr<const MappedFile>& file = by_real_path_[real];
  if (file) return file;
  std::error_code error;
  const auto bytes = static_cast<int64_t>(fs::file_size(real, error));
  const bool map = bytes >= kMinMappedBytes && mapping_count_ < kMaxMappings &&
                   !is_worth_copying(bytes, copied_bytes_);
  file = open_watched(real, map);
  mapping_count_ += map ? 1 : 0;
  copied_bytes_ += map ? 0 : std::ssize(file->bytes());
  return file;
}

OwnedBytes ExternalData::read(const std::string& location, int64_t offset, int64_t size,
                              std::string_view user) {
  std::shared_ptr<const MappedFile>& file = by_location_[location];
  if (!file) file = used_.emplace_back(open(location, user));
  const std::string_view bytes = file->text();
  if (bytes.starts_with(kLfsPointerStart))
    fail(user, location, "which is a Git LFS pointer, not the data", kLfsAdvice);
  if (size > std::ssize(bytes) - offset) {
    fail(user, location,
         fmt::format("which is too short: it has {} bytes, and {} are needed from offset {}",
                     bytes.size(), size, offset),
         "download or export the data file again");
  }
  return {bytes.substr(offset, size), file};
}

std::vector<std::string> ExternalData::real_paths() const {
  std::vector<std::string> paths;
  for (const auto& [path, file] : by_real_path_) paths.push_back(path);
  return paths;
}

}  // namespace onnxc::frontend::onnx
