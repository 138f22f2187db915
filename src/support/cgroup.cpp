#include "support/cgroup.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "support/checked.h"
#include "support/file.h"
#include "support/text.h"

namespace onnxc {
namespace {

struct Mount {
  std::string_view group;  // The cgroup that `folder` shows.
  std::string_view folder;
  bool is_v2;
};

std::string read_or_empty(const std::string& path) { return try_read_file(path).value_or(""); }

bool lists_cpu(std::string_view controllers) {
  const std::vector<std::string_view> names = split(controllers, ",");
  return std::find(names.begin(), names.end(), "cpu") != names.end();
}

// A line of mountinfo: "ID PARENT DEVICE GROUP FOLDER OPTIONS... - TYPE SOURCE CONTROLLERS".
std::optional<Mount> parse_cpu_mount(std::string_view line) {
  const std::vector<std::string_view> words = split(line, " ");
  if (words.size() < 10) return std::nullopt;
  const std::string_view type = words[words.size() - 3];
  if (type != "cgroup2" && (type != "cgroup" || !lists_cpu(words.back()))) return std::nullopt;
  return Mount{.group = words[3], .folder = words[4], .is_v2 = type == "cgroup2"};
}

// The folders from the mount down to this process's cgroup. Lines are "ID:CONTROLLERS:GROUP".
std::vector<std::string_view> steps_to_own_group(std::string_view memberships, const Mount& mount) {
  for (std::string_view line : split(memberships, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    if (mount.is_v2 ? !controllers.empty() : !lists_cpu(controllers)) continue;
    const std::string_view group = line.substr(line.find(':') + 1);
    if (group.starts_with(mount.group)) return split(group.substr(mount.group.size()), "/");
  }
  return {};
}

// No quota reads "max" in v2 and "-1" in v1.
std::optional<int64_t> own_limit(const std::string& folder, bool is_v2) {
  const std::string text = is_v2 ? read_or_empty(folder + "/cpu.max")
                                 : read_or_empty(folder + "/cpu.cfs_quota_us") + " " +
                                       read_or_empty(folder + "/cpu.cfs_period_us");
  const std::vector<std::string_view> words = split(text, " \n");
  if (words.size() != 2) return std::nullopt;
  const int64_t quota = parse_number<int64_t>(words[0]).value_or(0);
  const int64_t period = parse_number<int64_t>(words[1]).value_or(0);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return ceil_divide(quota, period);
}

}  // namespace

std::optional<int64_t> cgroup_cpu_limit(const std::string& root) {
  const std::string memberships = read_or_empty(root + "/proc/self/cgroup");
  const std::string mounts = read_or_empty(root + "/proc/self/mountinfo");
  std::optional<int64_t> tightest;
  for (const std::string_view line : split(mounts, "\n")) {
    const std::optional<Mount> mount = parse_cpu_mount(line);
    if (!mount) continue;
    std::vector<std::string> folders = {root + std::string(mount->folder)};
    for (const std::string_view step : steps_to_own_group(memberships, *mount))
      folders.push_back(folders.back() + "/" + std::string(step));
    for (const std::string& folder : folders) {
      if (const std::optional<int64_t> limit = own_limit(folder, mount->is_v2))
        tightest = std::min(*limit, tightest.value_or(*limit));
    }
  }
  return tightest;
}

}  // namespace onnxc
