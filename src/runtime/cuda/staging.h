// Copies between any host memory and a card, by way of pinned memory, which alone the driver copies
// without waiting. The card works on one slab while the host works on the other. Private to the
// runtime.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/cuda/card.h"

namespace onnxc::runtime::cuda {

class Staging {
 public:
  static constexpr int64_t kSlabBytes = int64_t{1} << 20;

  Staging(const Card& card, Stream stream) : card_(card), stream_(stream) {}

  // It has read `from` when it returns.
  void upload(std::byte* to, const std::byte* from, int64_t bytes);
  // It has written `to` when `finish` returns.
  void download(std::byte* to, const std::byte* from, int64_t bytes);

  // Both are for when the stream is idle. The second drops what has been downloaded.
  void finish();
  void abandon();

 private:
  struct Arrival {
    std::byte* to;
    const std::byte* staged;
    int64_t bytes;
  };
  struct Slab {
    Owned<std::byte> memory;
    Owned<api::Event> done;  // Recorded when the other slab takes over.
    int64_t used = 0;
    std::vector<Arrival> arrivals;
  };

  std::byte* room_for(int64_t bytes);
  static void deliver(Slab& slab);

  const Card& card_;
  Stream stream_;
  std::array<Slab, 2> slabs_;
  size_t current_ = 0;
};

}  // namespace onnxc::runtime::cuda
