#include "runtime/format/weights_section.h"

#define XXH_INLINE_ALL  // NOLINT(readability-identifier-naming): so the runtime needs no library.
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <utility>

namespace onnxc::runtime {
namespace {

using LazyConstants = std::span<const LazyConstant>;

constexpr size_t kBlockBytes = size_t{1} << 20;  // Of the checksum.
// The weights of a batch are made on all threads at once.
constexpr int64_t kBatchBytes = int64_t{16} << 20;
// Copying from a buffer is the quicker way to write, but must not take much memory.
constexpr int64_t kLargestBufferedWeight = int64_t{32} << 20;

int64_t end_of(const LazyConstant& weight) { return weight.offset + weight.bytes; }

int64_t bytes_of(LazyConstants batch) { return end_of(batch.back()) - batch.front().offset; }

std::vector<LazyConstants> in_batches(LazyConstants weights) {
  std::vector<LazyConstants> batches;
  for (; !weights.empty(); weights = weights.subspan(batches.back().size())) {
    size_t count = 1;
    while (count < weights.size() && bytes_of(weights.first(count + 1)) <= kBatchBytes) ++count;
    batches.push_back(weights.first(count));
  }
  return batches;
}

// `meanwhile` runs on one of the threads.
void fill_batch(ThreadPool& pool, LazyConstants batch, std::byte* buffer,
                const std::function<void()>& meanwhile) {
  const auto place = [&](int64_t offset) { return buffer + (offset - batch.front().offset); };
  std::vector<const LazyConstant*> tasks = {batch.data(), nullptr};
  for (size_t i = 1; i < batch.size(); ++i) {
    ONNXC_CHECK(batch[i].offset >= end_of(batch[i - 1]));
    std::fill(place(end_of(batch[i - 1])), place(batch[i].offset), std::byte{0});
    tasks.push_back(&batch[i]);
  }
  share_out(pool, tasks, [&](const LazyConstant* weight) {
    weight == nullptr ? meanwhile()
                      : weight->fill({place(weight->offset), static_cast<size_t>(weight->bytes)});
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
  ThreadPool writer(1);
  const std::vector<LazyConstants> batches = in_batches(weights);
  // Two take turns: one is written while the other is filled.
  std::array<int64_t, 2> room = {};
  for (size_t i = 0; i < batches.size(); ++i)
    if (bytes_of(batches[i]) <= kLargestBufferedWeight)
      room[i % 2] = std::max(room[i % 2], bytes_of(batches[i]));
  std::array buffers = {Tensor::uninitialized(DType::U8, {room[0]}),
                        Tensor::uninitialized(DType::U8, {room[1]})};
  std::span<const std::byte> filled;
  std::vector<std::byte> gap;
  const auto flush = [&] {
    for (const auto bytes : {std::exchange(filled, {}), std::span<const std::byte>(gap)}) {
      checksum.add(writer, bytes);
      file.write(bytes);
    }
    gap.clear();
  };
  for (size_t i = 0; i < batches.size(); ++i) {
    const LazyConstants batch = batches[i];
    const int64_t end = i == 0 ? 0 : end_of(batches[i - 1].back());
    ONNXC_CHECK(batch.front().offset >= end);
    gap.resize(batch.front().offset - end);
    const int64_t bytes = bytes_of(batch);
    Tensor& buffer = buffers[i % 2];
    if (bytes > buffer.size()) {
      flush();
      const auto fill = [&](std::span<std::byte> place) {
        batch.front().fill(place);
        checksum.add(pool, place);
      };
      if (file.try_write_mapped(bytes, fill)) continue;
      buffer = Tensor::uninitialized(DType::U8, {bytes});
    }
    fill_batch(pool, batch, buffer.mutable_bytes(), flush);
    filled = {buffer.bytes(), static_cast<size_t>(bytes)};
  }
  flush();
}

}  // namespace onnxc::runtime
