#include "runtime/exec/allocators.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <bit>
#include <map>
#include <mutex>

#include "base/support/checked.h"
#include "base/support/posix.h"

namespace onnxc::runtime {
namespace {

constexpr int64_t kAddressSpaceBytes = int64_t{1} << 57;

// The C library reuses smaller blocks itself.
constexpr int64_t kSmallestRecycled = int64_t{64} << 10;
constexpr int64_t kLargestRecycled = int64_t{1} << 40;
// Blocks of other sizes that a new one leaves alone: a later step of the run may want them again.
constexpr int64_t kMostKept = int64_t{8} << 20;

// Sizes go up in sixteenths, so that a tensor that grows a little still fits its old block.
int64_t block_size(int64_t bytes) {
  return round_up(bytes, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes))) / 16);
}

}  // namespace

void Pages::grow(int64_t bytes) {
  if (bytes > kAddressSpaceBytes) fail_to_allocate(bytes);
  // Leave headroom, or a size that creeps up would be mapped anew on every call.
  const int64_t wanted = std::max(bytes, size_ + (size_ / 4));
  release();
  MemoryClaim claim(bytes);
  const std::span<std::byte> pages = map_pages(wanted);
  if (pages.empty()) fail_to_allocate(bytes);
  data_ = pages.data();
  size_ = std::ssize(pages);
  claim_ = std::move(claim);
}

void Pages::release() {
  if (data_ != nullptr) munmap(data_, size_);
  data_ = nullptr;
  size_ = 0;
  claim_ = {};
}

void Pages::make_executable() {
  if (mprotect(data_, size_, PROT_READ | PROT_EXEC) != 0) {
    const std::string cause = last_error();
    throw Error({.kind = Kind::UnsupportedCpu,
                 .message = fmt::format("this system does not let onnxc run its code: {}", cause),
                 .advice = "Allow executable memory, link the model as a shared library (--emit "
                           "so), or compile it with -O0."});
  }
  auto* begin = reinterpret_cast<char*>(data_);
  __builtin___clear_cache(begin, begin + size_);
}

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
