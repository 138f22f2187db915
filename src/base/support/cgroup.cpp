#include "base/support/cgroup.h"

#include <algorithm>
#include <vector>

#include "base/support/checked.h"
#include "base/support/file.h"
#include "base/support/text.h"

namespace onnxc::inline base {
namespace {

struct Mount {
  std::string_view group;  // The cgroup that `folder` shows.
  std::string_view folder;
  bool is_v2;
};

std::string read_or_empty(const std::string& path) { return try_read_file(path).value_or(""); }

bool lists(std::string_view controllers, std::string_view controller) {
  const std::vector<std::string_view> names = split(controllers, ",");
  return std::find(names.begin(), names.end(), controller) != names.end();
}

// A line of mountinfo: "ID PARENT DEVICE GROUP FOLDER OPTIONS... - TYPE SOURCE CONTROLLERS".
std::optional<Mount> parse_mount(std::string_view line, std::string_view controller) {
  const std::vector<std::string_view> words = split(line, " ");
  if (words.size() < 10) return std::nullopt;
  const std::string_view type = words[words.size() - 3];
  if (type != "cgroup2" && (type != "cgroup" || !lists(words.back(), controller)))
    return std::nullopt;
  return Mount{.group = words[3], .folder = words[4], .is_v2 = type == "cgroup2"};
}

// The folders from the mount down to this process's cgroup. Lines are "ID:CONTROLLERS:GROUP".
std::vector<std::string_view> steps_to_own_group(std::string_view memberships, const Mount& mount,
                                                 std::string_view controller) {
  for (std::string_view line : split(memberships, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const std::string_view controllers = line.substr(0, line.find(':'));
    if (mount.is_v2 ? !controllers.empty() : !lists(controllers, controller)) continue;
    const std::string_view group = line.substr(line.find(':') + 1);
    if (group.starts_with(mount.group)) return split(group.substr(mount.group.size()), "/");
  }
  return {};
}

// No quota reads "max" in v2 and "-1" in v1.
std::optional<int64_t> own_quota(const std::string& folder, bool is_v2) {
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

// No limit reads "max" in v2, and nearly 2^63 in v1.
std::optional<int64_t> own_memory_left(const std::string& folder, bool is_v2, int64_t free_swap,
                                       const std::string& root) {
  const auto number_in = [&](const char* file) {
    return number_after("is " + read_or_empty(folder + "/memory." + file), "is");
  };
  const auto left = [&](const char* limit_file, const char* usage_file) -> std::optional<int64_t> {
    const std::optional<int64_t> limit = number_in(limit_file);
    if (!limit || *limit > int64_t{1} << 60) return std::nullopt;
    return *limit - number_in(usage_file).value_or(0);
  };
  const auto memory = is_v2 ? left("max", "current") : left("limit_in_bytes", "usage_in_bytes");
  if (!memory) return std::nullopt;
  const auto swap = is_v2 ? left("swap.max", "swap.current")
                          : left("memsw.limit_in_bytes", "memsw.usage_in_bytes");
  const int64_t allowed_swap = swap ? *swap - (is_v2 ? 0 : *memory) : free_swap;
  const std::string facts = read_or_empty(folder + "/memory.stat");
  int64_t droppable = 0;
  for (const std::string name : {"inactive_file", "active_file"})
    droppable += number_after(facts, is_v2 ? name : "total_" + name).value_or(0);
  if (is_v2) {
    droppable += number_after(facts, "slab_reclaimable").value_or(0);
  } else {
    // v1 does not say how much of its kernel memory is caches. The machine's total is a bound.
    const auto kilobytes = number_after(read_or_empty(root + "/proc/meminfo"), "SReclaimable:");
    droppable +=
        std::min(number_in("kmem.usage_in_bytes").value_or(0), kilobytes.value_or(0) * 1024);
  }
  return *memory + droppable + std::min(allowed_swap, free_swap);
}

template <class Limit>
std::optional<int64_t> tightest_limit(const std::string& root, std::string_view controller,
                                      const Limit& own_limit) {
  const std::string memberships = read_or_empty(root + "/proc/self/cgroup");
  const std::string mounts = read_or_empty(root + "/proc/self/mountinfo");
  std::optional<int64_t> tightest;
  for (const std::string_view line : split(mounts, "\n")) {
    const std::optional<Mount> mount = parse_mount(line, controller);
    if (!mount) continue;
    std::vector<std::string> folders = {root + std::string(mount->folder)};
    for (const std::string_view step : steps_to_own_group(memberships, *mount, controller))
      folders.push_back(folders.back() + "/" + std::string(step));
    for (const std::string& folder : folders) {
      if (const std::optional<int64_t> limit = own_limit(folder, mount->is_v2))
        tightest = std::min(*limit, tightest.value_or(*limit));
    }
  }
  return tightest;
}

}  // namespace

std::optional<int64_t> cgroup_cpu_limit(const std::string& root) {
  return tightest_limit(root, "cpu", own_quota);
}

std::optional<int64_t> cgroup_memory_left(int64_t free_swap, const std::string& root) {
  return tightest_limit(root, "memory", [&](const std::string& folder, bool is_v2) {
    return own_memory_left(folder, is_v2, free_swap, root);
  });
}

std::optional<int64_t> number_after(std::string_view text, std::string_view name) {
  const std::vector<std::string_view> words = split(text, " \t\n");
  const auto found = std::find(words.begin(), words.end(), name);
  return words.end() - found < 2 ? std::nullopt : parse_number<int64_t>(found[1]);
}

}  // namespace onnxc::inline base
