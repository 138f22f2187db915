// Reads .tar, .tar.gz and .zip archives, which need no trust.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace onnxc::tools::suite {

// Writes its regular files below `folder`, none of them executable, and skips links and devices.
// Throws Error for a path that leads outside, and before the files outgrow 200 times the archive
// (or 64 MB), or half of the disk's free space.
void unpack(const std::string& path, const std::string& folder);

// Test data such as a mask may shrink a thousandfold, so it is bounded by memory alone.
enum class Growth : uint8_t { Modest, AnyThatFits };

// Its regular files by name. Modest growth is the first of those limits.
std::map<std::string, std::string> read_archive(const std::string& path,
                                                Growth growth = Growth::Modest);

}  // namespace onnxc::tools::suite
