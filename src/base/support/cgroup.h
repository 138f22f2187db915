// The limits that a container or a service manager has set.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace onnxc::inline base {

// The tightest quota on this process's cgroups, v1 or v2, and their ancestors: in whole CPUs,
// rounded up. `root` is the folder that holds proc and sys.
std::optional<int64_t> cgroup_cpu_limit(const std::string& root = "");

// The fewest bytes that any of them has left, counting cached files and as much of `free_swap` as
// it may use.
std::optional<int64_t> cgroup_memory_left(int64_t free_swap, const std::string& root = "");

// In a file of the kernel's whose lines are a name and a number.
std::optional<int64_t> number_after(std::string_view text, std::string_view name);

}  // namespace onnxc::inline base
