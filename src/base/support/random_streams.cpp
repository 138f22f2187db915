#include "base/support/random_streams.h"

#include <memory>
#include <random>
#include <utility>

namespace onnxc::inline base {
namespace {

struct {
  std::atomic<bool> is_set = false;
  std::atomic<int64_t> seed = 0;
  std::atomic<uint64_t> shared_position = 0;
} process;

std::optional<int64_t> seed_of_process() {
  return process.is_set ? std::optional(process.seed.load()) : std::nullopt;
}

// For each draw, so that forked children differ.
uint64_t entropy() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace

void set_seed(int64_t seed) {
  process.seed = seed;
  process.shared_position = 0;
  process.is_set = true;
}

struct RandomStreams::Position {
  uint64_t key;
  Position* next;
  std::atomic<uint64_t> drawn = 0;
};

RandomStreams::RandomStreams(std::optional<int64_t> seed)
    : is_apart_(seed.has_value()), seed_(seed ? seed : seed_of_process()) {}

RandomStreams::~RandomStreams() {
  for (Position* position : lists_)
    while (position != nullptr) delete std::exchange(position, position->next);
}

std::atomic<uint64_t>& RandomStreams::position_of(uint64_t key) {
  std::atomic<Position*>& list = lists_[key % lists_.size()];
  for (Position* first = list;;) {
    for (Position* position = first; position != nullptr; position = position->next)
      if (position->key == key) return position->drawn;
    auto added = std::make_unique<Position>(key, first);
    if (list.compare_exchange_strong(first, added.get())) return added.release()->drawn;
  }
}

RandomStreams::Place RandomStreams::take(const Drawer& drawer, uint64_t count) {
  if (drawer.seed) {
    const uint64_t stream = random_bits(*drawer.seed, 0);
    return {stream, position_of(random_bits(stream, drawer.node)).fetch_add(count)};
  }
  const bool shares = drawer.shares && !is_apart_;
  const std::optional<int64_t> seed = shares ? seed_of_process() : seed_;
  if (!seed) return {entropy(), 0};
  if (shares) return {random_bits(*seed, 1), process.shared_position.fetch_add(count)};
  const uint64_t stream = random_bits(random_bits(*seed, 2), drawer.node);
  return {stream, position_of(stream).fetch_add(count)};
}

}  // namespace onnxc::inline base
