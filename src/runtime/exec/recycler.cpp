#include "runtime/exec/recycler.h"

#include <bit>
#include <map>
#include <mutex>
#include <utility>

#include "base/support/checked.h"

namespace onnxc::runtime {
namespace {

constexpr int64_t kSmallestRecycled = int64_t{64}
                                      << 10;  // The C library reuses smaller ones itself.
constexpr int64_t kLargestRecycled = int64_t{1} << 40;
// Blocks of other sizes that a new one leaves alone: a later step of the run may want them again.
constexpr int64_t kMostKept = int64_t{8} << 20;

// Sizes go up in sixteenths, so that a tensor that grows a little still fits its old block.
int64_t block_size(int64_t bytes) {
  return round_up(bytes, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes))) / 16);
}

}  // namespace

struct Recycler::Idle {
  struct Block {
    Tensor memory;
    bool stale = false;
  };

  Tensor take(int64_t size) {
    const std::lock_guard lock(mutex);
    if (const auto fit = blocks.find(size); fit != blocks.end())
      return blocks.extract(fit).mapped().memory;
    int64_t kept = 0;
    int64_t freed = 0;
    for (auto block = blocks.begin(); block != blocks.end() && freed < size;) {
      if (kept + block->first <= kMostKept) {
        kept += (block++)->first;
      } else {
        freed += block->first;
        block = blocks.erase(block);
      }
    }
    return Tensor::uninitialized(DType::U8, {size});
  }

  std::mutex mutex;
  std::multimap<int64_t, Block> blocks;  // By size.
};

Recycler::Recycler() : idle_(std::make_shared<Idle>()) {}

Tensor Recycler::allocate(DType dtype, int64_t elements) {
  const int64_t bytes = byte_size(dtype, element_count({&elements, 1}));
  if (bytes < kSmallestRecycled || bytes > kLargestRecycled)
    return Tensor::uninitialized(dtype, {elements});
  // The node is made here, so that giving the block back allocates nothing and cannot fail.
  std::multimap<int64_t, Idle::Block> maker;
  const int64_t size = block_size(bytes);
  auto node = maker.extract(maker.emplace(size, Idle::Block{idle_->take(size)}));
  const std::byte* data = node.mapped().memory.bytes();
  const std::shared_ptr<const void> owner(
      data, [home = std::weak_ptr(idle_), node = std::move(node)](const void*) mutable {
        if (const std::shared_ptr<Idle> idle = home.lock()) {
          const std::lock_guard lock(idle->mutex);
          idle->blocks.insert(std::move(node));
        }
      });
  return Tensor::borrow(dtype, {elements}, data, owner);
}

void Recycler::trim() {
  const std::lock_guard lock(idle_->mutex);
  std::erase_if(idle_->blocks, [](const auto& entry) { return entry.second.stale; });
  for (auto& [size, block] : idle_->blocks) block.stale = true;
}

}  // namespace onnxc::runtime
