#include "runtime/format/weights_writer.h"

#include <algorithm>
#include <vector>

#include "base/support/share_out.h"

namespace onnxc::runtime {
namespace {

using Recipes = std::span<const LazyConstant>;

// The weights of a batch are made on all threads at once.
constexpr int64_t kBatchBytes = int64_t{32} << 20;
// Copying from a buffer is the quicker way to write, but must not take much memory.
constexpr int64_t kLargestBufferedWeight = int64_t{128} << 20;

int64_t end_of(const LazyConstant& recipe) { return recipe.offset + recipe.bytes; }

Recipes first_batch(Recipes recipes) {
  size_t count = 1;
  while (count < recipes.size() && end_of(recipes[count]) - recipes.front().offset <= kBatchBytes)
    ++count;
  return recipes.first(count);
}

int64_t largest_buffered_batch(Recipes recipes) {
  int64_t largest = 0;
  while (!recipes.empty()) {
    const Recipes batch = first_batch(recipes);
    recipes = recipes.subspan(batch.size());
    const int64_t bytes = end_of(batch.back()) - batch.front().offset;
    if (bytes <= kLargestBufferedWeight) largest = std::max(largest, bytes);
  }
  return largest;
}

void fill_batch(ThreadPool& pool, Recipes batch, std::byte* buffer) {
  const auto place = [&](int64_t offset) { return buffer + (offset - batch.front().offset); };
  for (size_t i = 1; i < batch.size(); ++i) {
    ONNXC_CHECK(batch[i].offset >= end_of(batch[i - 1]));
    std::fill(place(end_of(batch[i - 1])), place(batch[i].offset), std::byte{0});
  }
  share_out(pool, batch, [&](const LazyConstant& recipe) {
    recipe.fill({place(recipe.offset), static_cast<size_t>(recipe.bytes)});
  });
}

}  // namespace

void write_weights(AtomicFile& file, Recipes recipes, WeightsChecksum& checksum) {
  ThreadPool pool(static_cast<int>(std::min<int64_t>(std::ssize(recipes), available_threads())));
  Tensor buffer = Tensor::uninitialized(DType::U8, {largest_buffered_batch(recipes)});
  const auto write = [&](std::span<const std::byte> bytes) {
    checksum.add(pool, bytes);
    file.write(bytes);
  };
  for (int64_t written = 0; !recipes.empty();) {
    const Recipes batch = first_batch(recipes);
    recipes = recipes.subspan(batch.size());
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
