// Hands batches of launches to the driver, as CUDA graphs where they recur. Private to the runtime.
//
// A graph is known by its sequence of kernels alone. Nodes whose grids or arguments differ from the
// last time are patched, so new addresses and a cache that grows still replay it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <vector>

#include "runtime/cuda/kernel.h"

namespace onnxc::runtime::cuda {

// Launches that run one after another. A kernel always takes the same number of arguments.
struct Batch {
  struct Launch {
    unsigned blocks = 0;
    size_t first_argument = 0;
    size_t argument_count = 0;
  };

  void clear() {
    kernels.clear();
    launches.clear();
    arguments.clear();
  }

  std::vector<const Kernel*> kernels;  // They outlive the cache.
  std::vector<Launch> launches;
  std::vector<int64_t> arguments;
};

class GraphCache {
 public:
  static constexpr size_t kMostSequences = 32;
  static constexpr size_t kFewestLaunches = 3;  // A graph costs about as much as two.

  explicit GraphCache(const Card& card) : card_(card) {}

  // To make a graph costs far more than to launch its kernels, so it waits for the second time.
  void submit(Batch& batch, Stream stream);

 private:
  struct Entry {
    Batch batch;  // What the nodes hold. Until there is a graph, only its kernels.
    Owned<api::Graph> graph;
    std::vector<api::GraphNode*> nodes;
    Owned<api::GraphExec> executable;
  };

  api::KernelNode node_for(Batch& batch, size_t launch);  // It lasts until the next call.
  void launch_each(Batch& batch, Stream stream);
  void build(Entry& entry, Batch& batch);
  void patch(Entry& entry, Batch& batch);

  const Card& card_;
  std::list<Entry> entries_;  // The latest first.
  std::vector<void*> pointers_;
};

}  // namespace onnxc::runtime::cuda
