// Where a session's random operators have got to. As in ONNX Runtime, each node has a stream of its
// own, which a new session starts again and in which each run goes on.
//
// Threads may draw at once. Nothing takes a lock, so a forked child can draw too.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

namespace onnxc::inline base {

// The seed of nodes that have none, in sessions made from now on. It also starts the process's
// shared stream again. Until it is called, such nodes draw from the system's entropy.
void set_seed(int64_t seed);

// SplitMix64, in which each number is a hash of its place in the stream.
inline uint64_t random_bits(uint64_t stream, uint64_t place) {
  uint64_t bits = stream + ((place + 1) * 0x9e3779b97f4a7c15U);
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31);
}

class RandomStreams {
 public:
  struct Drawer {
    uint64_t node = 0;  // Nodes that have the same number and seed take turns in one stream.
    std::optional<int64_t> seed;
    bool shares = false;  // Without any seed but `set_seed`'s, it draws from the shared stream.
  };
  struct Place {
    uint64_t stream = 0;
    uint64_t first = 0;
  };

  // A `seed` stands in for `set_seed`'s, and keeps these streams apart from the shared one.
  explicit RandomStreams(std::optional<int64_t> seed = std::nullopt);
  RandomStreams(const RandomStreams&) = delete;
  RandomStreams& operator=(const RandomStreams&) = delete;
  ~RandomStreams();

  Place take(const Drawer& drawer, uint64_t count);  // No other call gets these numbers.

 private:
  struct Position;

  std::atomic<uint64_t>& position_of(uint64_t key);

  bool is_apart_;
  std::optional<int64_t> seed_;
  std::array<std::atomic<Position*>, 64> lists_ = {};  // Owned. They only grow.
};

}  // namespace onnxc::inline base
