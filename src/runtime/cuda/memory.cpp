#include "runtime/cuda/memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "base/support/checked.h"
#include "base/support/posix.h"

namespace onnxc::runtime::cuda {
namespace {

constexpr int64_t kSmallestBlock = 512;
constexpr int64_t kLargestBlock = int64_t{1} << 56;
constexpr int64_t kMostKept = int64_t{64} << 20;  // Idle, once runs have come to want other sizes.
constexpr uint64_t kRunsBetweenReviews = 32;

// Who, apart from its pool's queue, may be using a block.
struct Borrowers {
  std::optional<Stream> stream;
  bool are_several = false;
  std::shared_ptr<api::Event> ready;
};

// One allocation of the driver's. Making and destroying it take the ledger's lock.
struct Block {
  Block(const Card& card, Owned<std::byte> memory, int64_t bytes);
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block();

  const Card& card;
  Owned<std::byte> memory;
  int64_t bytes;
  Borrowers borrowers;
  bool is_idle = false;
  uint64_t last_run = 0;
};

// Lists are spliced, which cannot fail, so that blocks are freed outside the lock.
using Blocks = std::list<Block>;

// Its lock guards all blocks and pools, and is held only briefly.
struct Ledger {
  std::mutex mutex;
  std::map<const void*, Block*> blocks;  // An address is on one card only.
  std::set<MemoryPool::State*> pools;
};

Ledger& ledger() {
  static Ledger& lasting = *new Ledger;  // Static objects may hold tensors.
  return lasting;
}

Block::Block(const Card& card, Owned<std::byte> memory, int64_t bytes)
    : card(card), memory(std::move(memory)), bytes(bytes) {
  const std::lock_guard lock(ledger().mutex);
  ledger().blocks[this->memory.get()] = this;
}

Block::~Block() {
  card.quietly([&] {
    card.driver.synchronize_context.attempt();  // cuMemFree does not promise to wait.
    const std::lock_guard lock(ledger().mutex);
    ledger().blocks.erase(memory.get());
  });
}

Block* block_at(const void* address) {
  const auto after = ledger().blocks.upper_bound(address);
  if (after == ledger().blocks.begin()) return nullptr;
  Block* block = std::prev(after)->second;
  return std::less<const void*>()(address, block->memory.get() + block->bytes) ? block : nullptr;
}

Stream canonical(Stream stream) { return stream == Stream::Null ? Stream::Default : stream; }

// Empty if there is no room.
Blocks try_to_allocate(const Card& card, int64_t bytes) {
  Blocks made;
  if (bytes > card.description.memory_bytes) return made;
  std::byte* address = nullptr;
  const api::Result result = card.driver.allocate.attempt(&address, bytes);
  if (result == api::Result::OutOfMemory) return made;
  card.driver.allocate.check(result);
  made.emplace_back(card, Owned<std::byte>(address, {&card, &card.driver.free}), bytes);
  return made;
}

[[noreturn]] void report_no_room(const Card& card, int64_t bytes) {
  size_t free = 0;
  size_t total = 0;
  card.driver.memory_info(&free, &total);
  throw Error({.kind = Kind::OutOfMemory,
               .message = fmt::format("GPU {} has {} MB free of {}, and cannot allocate {} bytes",
                                      card.number, free >> 20, total >> 20, bytes),
               .advice = "Use smaller inputs or a GPU with more memory, or free some: nvidia-smi "
                         "shows what holds it."});
}

// Sizes go up in eighths, so that a tensor that grows a little still fits its old block.
int64_t block_size(int64_t bytes) {
  bytes = std::clamp(bytes, kSmallestBlock, kLargestBlock);
  return round_up(bytes, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes))) / 8);
}

}  // namespace

struct MemoryPool::State {
  struct Arena {
    Blocks block;        // One or none.
    int64_t needed = 0;  // The most since the last review.
  };

  template <class Predicate>
  void give_up_idle(Blocks& into, const Predicate& is_unwanted) {
    for (auto block = blocks.begin(); block != blocks.end();) {
      const auto taken = block++;
      if (taken->is_idle && is_unwanted(*taken)) into.splice(into.end(), blocks, taken);
    }
  }

  // While it is not running, none of its memory is in work that the driver has yet to see.
  void give_up_caches(Blocks& into) {
    give_up_idle(into, [](const Block&) { return true; });
    if (is_running) return;
    for (Arena& arena : arenas) into.splice(into.end(), arena.block);
  }

  // The smallest that fits and is not far too large. The same requests get the same blocks, so
  // that a graph's arguments stay as they are.
  Block* find(int64_t bytes, bool may_be_borrowed) {
    for (Block& block : blocks) {
      if (block.bytes > (is_exact ? bytes : 2 * block_size(bytes))) break;
      if (block.bytes >= bytes && block.is_idle && (may_be_borrowed || !block.borrowers.stream))
        return &block;
    }
    return nullptr;
  }

  int card = 0;
  bool is_exact = wants_exact_memory();
  Blocks blocks;  // By size.
  std::vector<Arena> arenas;
  bool is_running = false;
  bool is_closed = false;
  bool has_grown = false;  // In this run.
  uint64_t runs = 0;
};

namespace {

// `own` is the pool that asks, if any. Its queue must hold nothing back.
Blocks allocate_at_any_cost(const Card& card, int64_t bytes, MemoryPool::State* own) {
  {
    Blocks cached;
    const std::lock_guard lock(ledger().mutex);
    for (MemoryPool::State* pool : ledger().pools)
      if (pool->card == card.number && (pool == own || !pool->is_running))
        pool->give_up_caches(cached);
  }
  Blocks made = try_to_allocate(card, bytes);
  if (made.empty()) report_no_room(card, bytes);
  return made;
}

}  // namespace

bool wants_exact_memory() { return environment_variable("ONNXC_GUARD_PAGES") == "1"; }

Memory allocate_memory(const Card& card, int64_t bytes) {
  bytes = std::max<int64_t>(bytes, 1);
  const auto owner = std::make_shared<Blocks>(try_to_allocate(card, bytes));
  if (owner->empty()) *owner = allocate_at_any_cost(card, bytes, nullptr);
  return {owner, owner->front().memory.get()};
}

void note_use(const void* address, Stream stream, std::shared_ptr<api::Event> ready) {
  const std::lock_guard lock(ledger().mutex);
  Block* block = block_at(address);
  if (block == nullptr) return;
  Borrowers& borrowers = block->borrowers;
  stream = canonical(stream);
  // Each thread has its own stream of that name.
  borrowers.are_several |=
      stream == Stream::PerThread || borrowers.stream.value_or(stream) != stream;
  borrowers.stream = stream;
  if (ready) borrowers.ready.swap(ready);
}

void await_contents(const Card& card, const void* address, Stream stream) {
  std::shared_ptr<api::Event> ready;
  {
    const std::lock_guard lock(ledger().mutex);
    if (const Block* block = block_at(address)) ready = block->borrowers.ready;
  }
  if (ready) card.driver.make_stream_wait(stream, ready.get(), 0);
}

MemoryPool::MemoryPool(const Card& card, std::function<void()> submit)
    : card_(card), submit_(std::move(submit)), state_(std::make_shared<State>()) {
  state_->card = card.number;
  const std::lock_guard lock(ledger().mutex);
  ledger().pools.insert(state_.get());
}

MemoryPool::~MemoryPool() {
  if (is_forked()) return;
  Blocks unused;
  const std::lock_guard lock(ledger().mutex);
  ledger().pools.erase(state_.get());
  state_->is_closed = true;
  state_->is_running = false;
  state_->give_up_caches(unused);
}

bool MemoryPool::begin_run(Stream stream) {
  const std::lock_guard lock(ledger().mutex);
  state_->is_running = true;
  state_->has_grown = false;
  ++state_->runs;
  bool has_taken_back = false;
  for (Block& block : state_->blocks) {
    if (!block.is_idle || block.borrowers.are_several ||
        block.borrowers.stream != canonical(stream))
      continue;
    block.borrowers = {};
    has_taken_back = true;
  }
  return has_taken_back;
}

void MemoryPool::end_run() {
  if (is_forked()) return;
  Blocks excess;
  const std::lock_guard lock(ledger().mutex);
  State& pool = *state_;
  pool.is_running = false;
  if (pool.has_grown) {
    // The run before this one counts too: its outputs were this one's inputs.
    int64_t kept = 0;
    pool.give_up_idle(excess, [&](const Block& block) {
      return block.last_run + 1 < pool.runs && (kept += block.bytes) > kMostKept;
    });
  }
  if (pool.runs % kRunsBetweenReviews != 0) return;
  pool.give_up_idle(excess, [&](const Block& block) {
    return block.last_run + kRunsBetweenReviews <= pool.runs;
  });
  for (State::Arena& arena : pool.arenas) {
    const int64_t needed = std::exchange(arena.needed, 0);
    if (!arena.block.empty() && arena.block.front().bytes - needed > needed + kMostKept)
      excess.splice(excess.end(), arena.block);
  }
}

Memory MemoryPool::allocate(int64_t bytes) {
  bytes = std::max<int64_t>(bytes, 1);
  State& pool = *state_;
  std::unique_lock lock(ledger().mutex);
  Block* block = pool.find(bytes, /*may_be_borrowed=*/true);
  if (block != nullptr && block->borrowers.stream) {
    if (Block* unborrowed = pool.find(bytes, /*may_be_borrowed=*/false)) block = unborrowed;
  }
  if (block == nullptr) {
    lock.unlock();
    Blocks made = try_to_allocate(card_, pool.is_exact ? bytes : block_size(bytes));
    if (made.empty()) {
      submit_();
      made = allocate_at_any_cost(card_, bytes, &pool);
    }
    block = &made.front();
    lock.lock();
    const auto is_larger = [&](const Block& other) { return other.bytes > block->bytes; };
    pool.blocks.splice(std::ranges::find_if(pool.blocks, is_larger), made);
    pool.has_grown = true;
  } else if (block->borrowers.stream) {
    // The borrower's stream may be gone by now, so there is only the whole card to wait for. Only
    // this thread takes blocks from a pool that is running.
    lock.unlock();
    card_.driver.synchronize_context();
    lock.lock();
    block->borrowers = {};
  }
  block->is_idle = false;
  block->last_run = pool.runs;
  lock.unlock();
  return {block->memory.get(), [state = state_, block](std::byte*) {
            if (is_forked()) return;
            Blocks unused;
            const std::lock_guard guard(ledger().mutex);
            block->is_idle = true;
            if (state->is_closed) state->give_up_caches(unused);
          }};
}

// Other threads leave the arenas of a running pool alone.
std::byte* MemoryPool::reserve(size_t arena, int64_t bytes) {
  bytes = std::max<int64_t>(bytes, 1);
  State& pool = *state_;
  if (arena >= pool.arenas.size()) pool.arenas.resize(arena + 1);
  auto& [block, needed] = pool.arenas[arena];
  needed = std::max(needed, bytes);
  const int64_t present = block.empty() ? 0 : block.front().bytes;
  if (pool.is_exact ? present != bytes : present < bytes) {
    if (present != 0) submit_();
    block.clear();
    // Leave headroom, or a size that creeps up would be allocated anew on every run.
    block =
        try_to_allocate(card_, pool.is_exact ? bytes : std::max(bytes, present + (present / 4)));
    if (block.empty()) {
      submit_();
      block = allocate_at_any_cost(card_, bytes, &pool);
    }
  }
  return block.front().memory.get();
}

}  // namespace onnxc::runtime::cuda
