// The CPU quota that a container or a service manager has set.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace onnxc {

// The tightest quota on this process's cgroups, v1 or v2, and their ancestors: in whole CPUs,
// rounded up. `root` is the folder that holds proc and sys.
std::optional<int64_t> cgroup_cpu_limit(const std::string& root = "");

}  // namespace onnxc
