#include "runtime/cuda/staging.h"

#include <algorithm>
#include <cstring>

#include "base/support/checked.h"

namespace onnxc::runtime::cuda {

void Staging::upload(std::byte* to, const std::byte* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += kSlabBytes) {
    const int64_t part = std::min(kSlabBytes, bytes - done);
    std::byte* staged = room_for(part);
    std::memcpy(staged, from + done, part);
    card_.driver.upload(to + done, staged, part, stream_);
  }
}

void Staging::download(std::byte* to, const std::byte* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += kSlabBytes) {
    const int64_t part = std::min(kSlabBytes, bytes - done);
    std::byte* staged = room_for(part);
    card_.driver.download(staged, from + done, part, stream_);
    slabs_[current_].arrivals.push_back({to + done, staged, part});
  }
}

void Staging::finish() {
  for (Slab& slab : slabs_) deliver(slab);
}

void Staging::abandon() {
  for (Slab& slab : slabs_) slab.arrivals.clear();
}

std::byte* Staging::room_for(int64_t bytes) {
  constexpr int64_t kCacheLine = 64;
  if (slabs_[current_].used + bytes > kSlabBytes) {
    card_.driver.record_event(slabs_[current_].done.get(), stream_);
    Slab& other = slabs_[1 - current_];
    if (other.used != 0) wait_for(card_, other.done.get());
    deliver(other);
    current_ = 1 - current_;
  }
  Slab& slab = slabs_[current_];
  if (!slab.done) slab.done = make_event(card_);
  if (!slab.memory) {
    slab.memory = make_owned(card_, card_.driver.free_pinned, card_.driver.allocate_pinned,
                             size_t{kSlabBytes});
  }
  std::byte* room = slab.memory.get() + slab.used;
  slab.used += round_up(bytes, kCacheLine);
  return room;
}

void Staging::deliver(Slab& slab) {
  for (const auto& [to, staged, bytes] : slab.arrivals) std::memcpy(to, staged, bytes);
  slab.arrivals.clear();
  slab.used = 0;
}

}  // namespace onnxc::runtime::cuda
