#include "runtime/format/weights_checksum.h"

#define XXH_INLINE_ALL  // NOLINT(readability-identifier-naming): so the runtime needs no library.
#include <xxhash.h>

#include <algorithm>

namespace onnxc::runtime {
namespace {

constexpr size_t kBlockBytes = size_t{1} << 20;

}  // namespace

uint64_t checksum(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

void WeightsChecksum::add(ThreadPool& pool, std::span<const std::byte> bytes) {
  if (!begun_.empty()) {
    const auto rest = bytes.first(std::min(kBlockBytes - begun_.size(), bytes.size()));
    begun_.insert(begun_.end(), rest.begin(), rest.end());
    if (begun_.size() < kBlockBytes) return;
    sums_.push_back(checksum(begun_));
    bytes = bytes.subspan(rest.size());
  }
  const size_t first = sums_.size();
  const size_t blocks = bytes.size() / kBlockBytes;
  sums_.resize(first + blocks);
  pool.run(static_cast<int64_t>(blocks), [&](int, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      sums_[first + i] = checksum(bytes.subspan(i * kBlockBytes, kBlockBytes));
  });
  bytes = bytes.subspan(blocks * kBlockBytes);
  begun_.assign(bytes.begin(), bytes.end());
}

uint64_t WeightsChecksum::finish() && {
  if (!begun_.empty()) sums_.push_back(checksum(begun_));
  return checksum(std::as_bytes(std::span(sums_)));
}

}  // namespace onnxc::runtime
