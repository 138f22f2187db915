#include "runtime/format/weights_section.h"

#define XXH_INLINE_ALL  // NOLINT(readability-identifier-naming): so the runtime needs no library.
#include <xxhash.h>

#include <algorithm>

namespace onnxc::runtime {
namespace {

using LazyConstants = std::span<const LazyConstant>;

constexpr size_t kBlockBytes = size_t{1} << 20;  // Of the checksum.
// The weights of a batch are made on all threads at once.
constexpr int64_t kBatchBytes = int64_t{32} << 20;
// Copying from a buffer is the quicker way to write, but must not take much memory.
constexpr int64_t kLargestBufferedWeight = int64_t{128} << 20;

int64_t end_of(const LazyConstant& weight) { return weight.offset + weight.bytes; }

LazyConstants first_batch(LazyConstants weights) {
  size_t count = 1;
  while (count < weights.size() && end_of(weights[count]) - weights.front().offset <= kBatchBytes)
    ++count;
  return weights.first(count);
}

int64_t largest_buffered_batch(LazyConstants weights) {
  int64_t largest = 0;
  while (!weights.empty()) {
    const LazyConstants batch = first_batch(weights);
    weights = weights.subspan(batch.size());
    const int64_t bytes = end_of(batch.back()) - batch.front().offset;
    if (bytes <= kLargestBufferedWeight) largest = std::max(largest, bytes);
  }
  return largest;
}

void fill_batch(ThreadPool& pool, LazyConstants batch, std::byte* buffer) {
  const auto place = [&](int64_t offset) { return buffer + (offset - batch.front().offset); };
  for (size_t i = 1; i < batch.size(); ++i) {
    ONNXC_CHECK(batch[i].offset >= end_of(batch[i - 1]));
    std::fill(place(end_of(batch[i - 1])), place(batch[i].offset), std::byte{0});
  }
  share_out(pool, batch, [&](const LazyConstant& weight) {
    weight.fill({place(weight.offset), static_cast<size_t>(weight.bytes)});
  });
}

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

void write_weights(AtomicFile& file, LazyConstants weights, WeightsChecksum& checksum) {
  ThreadPool pool(static_cast<int>(std::min<int64_t>(std::ssize(weights), available_threads())));
  Tensor buffer = Tensor::uninitialized(DType::U8, {largest_buffered_batch(weights)});
  const auto write = [&](std::span<const std::byte> bytes) {
    checksum.add(pool, bytes);
    file.write(bytes);
  };
  for (int64_t written = 0; !weights.empty();) {
    const LazyConstants batch = first_batch(weights);
    weights = weights.subspan(batch.size());
    const int64_t start = batch.front().offset;
    ONNXC_CHECK(start >= written);
    write(std::vector<std::byte>(start - written));
    written = end_of(batch.back());
    const int64_t bytes = written - start;
    if (bytes > buffer.size()) {
      const auto fill = [&](std::span<std::byte> place) {
        batch.front().fill(place);
        checksum.add(pool, place);
      };
      if (file.try_write_mapped(bytes, fill)) continue;
      buffer = Tensor::uninitialized(DType::U8, {bytes});
    }
    fill_batch(pool, batch, buffer.mutable_bytes());
    write({buffer.bytes(), static_cast<size_t>(bytes)});
  }
}

}  // namespace onnxc::runtime
