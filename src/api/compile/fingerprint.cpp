#include "api/compile/fingerprint.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <random>

#include "api/compile/cache_key.h"
#include "frontend/onnx/watched_files.h"

namespace onnxc::api {
namespace {

// The kernel answers with an error where the process would get SIGBUS.
bool ends_are_readable(const std::vector<std::span<const std::byte>>& parts) {
  std::array<int, 2> pipe = {};
  if (::pipe2(pipe.data(), O_CLOEXEC) != 0) return false;
  const bool readable = std::all_of(parts.begin(), parts.end(), [&](const auto& part) {
    std::byte last = {};
    return part.empty() ||
           (::write(pipe[1], &part.back(), 1) == 1 && ::read(pipe[0], &last, 1) == 1);
  });
  for (const int end : pipe) ::close(end);
  return readable;
}

}  // namespace

std::string fingerprint(const onnx::ModelFiles& source) {
  std::vector<std::span<const std::byte>> parts;
  for (const std::shared_ptr<const MappedFile>& file : source.files) parts.push_back(file->bytes());
  if (!onnx::are_intact(source.files) || !ends_are_readable(parts)) return {};
  Secret secret;
  std::mt19937 bits;  // NOLINT(bugprone-random-generator-seed): the same each time.
  for (std::byte& each : secret) each = static_cast<std::byte>(bits());
  const Digest digest = Hasher(secret).digest(parts);
  return onnx::are_intact(source.files) ? to_hex(digest) : "";
}

}  // namespace onnxc::api
