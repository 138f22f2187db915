#include "frontend/onnx/hub_cache.h"

#include <algorithm>
#include <string>
#include <system_error>
#include <vector>

namespace onnxc::frontend::onnx {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

bool is_blob_of_same_repository(const fs::path& file, const fs::path& other) {
  const fs::path repository = repository_of_blob(hops_from(file));
  const std::vector<fs::path> hops = hops_from(other);
  return !repository.empty() && std::any_of(hops.begin(), hops.end(), [&](const fs::path& hop) {
    return hop.native().starts_with((repository / "").native());
  });
}

}  // namespace onnxc::frontend::onnx
