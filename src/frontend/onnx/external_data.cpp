#include "frontend/onnx/external_data.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <system_error>

#include "base/support/diagnostic.h"
#include "frontend/onnx/hub_cache.h"
#include "frontend/onnx/identify.h"
#include "frontend/onnx/watched_files.h"

namespace onnxc::frontend::onnx {
namespace {

namespace fs = std::filesystem;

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
