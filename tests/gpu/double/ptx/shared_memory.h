// A block's shared memory, which knows who last wrote and read each part of it.
//
// Two threads race if they touch the same bytes, one of them writes, and no barrier lies between.
// Lanes of a warp count as any two threads, but bar.warp.sync serves them too. Writing what is
// already there is no race with another write. Bytes that a cp.async is bound for may not be
// touched before its wait.
#pragma once

#include <vector>

#include "ptx/request.h"

namespace onnxc::cuda_double {

class SharedMemory {
 public:
  SharedMemory(const Kernel& kernel, uint32_t dynamic_bytes, int warps);

  void start_block();
  void block_barrier();
  void warp_barrier(int warp);

  // `by_whole_warp` is for ldmatrix, which hands a row to other lanes than the one that names it.
  void read(const Request& request, Places& places, bool by_whole_warp = false);
  void write(const Request& request, const Chunks& values);

  void start_copies(const Request& request, const Chunks& values);
  void commit_copies(int warp, Lanes lanes);
  void wait_for_copies(int warp, Lanes lanes, int64_t groups_left);

 private:
  // From the top: a time, 6 bits for a warp, and 6 for a lane.
  using Stamp = int32_t;
  struct Copy {
    Chunk value;
    uint32_t offset;
    int bytes;
    int64_t group;
  };
  struct Thread {
    std::vector<Copy> copies;
    int64_t committed = 0;
  };
  struct Viewpoint;

  void check_bounds(const Request& request) const;
  Viewpoint viewpoint(int warp, int lane) const;
  template <typename Stamps>
  void read(const Request& request, Places& places, bool by_whole_warp);
  template <typename Stamps>
  bool claim_if_free(const Viewpoint& view, uint32_t offset, int bytes, Stamp stamp);
  // Gives the offset. `value` is null for an asynchronous copy.
  uint32_t claim(const Request& request, int lane, const Chunk* value);
  [[noreturn]] static void report(int lane, const char* access, uint32_t offset, Stamp other,
                                  const char* other_access);
  Stamp tick();

  uint32_t start_;
  int granule_bits_;  // The kernel makes no smaller access.
  std::vector<std::byte> data_;
  std::vector<Stamp> writers_;
  std::vector<Stamp> readers_;
  Stamp now_ = 0;
  Stamp block_time_ = 0;           // Of the last barrier.
  std::vector<Stamp> warp_times_;  // Of the last barrier of either kind.
  std::vector<Thread> threads_;
};

}  // namespace onnxc::cuda_double
