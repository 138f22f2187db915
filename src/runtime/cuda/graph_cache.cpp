#include "runtime/cuda/graph_cache.h"

#include <algorithm>
#include <span>

namespace onnxc::runtime::cuda {
namespace {

std::span<int64_t> arguments_of(Batch& batch, size_t launch) {
  const Batch::Launch& own = batch.launches[launch];
  return std::span(batch.arguments).subspan(own.first_argument, own.argument_count);
}

}  // namespace

void GraphCache::submit(Batch& batch, Stream stream) {
  if (batch.kernels.size() < kFewestLaunches) return launch_each(batch, stream);
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return entry.batch.kernels == batch.kernels; });
  if (found == entries_.end()) {
    launch_each(batch, stream);
    // The driver keeps a graph that is running until it ends.
    if (entries_.size() == kMostSequences) entries_.pop_back();
    entries_.push_front({.batch = {.kernels = batch.kernels}});
    return;
  }
  entries_.splice(entries_.begin(), entries_, found);
  try {
    found->executable ? patch(*found, batch) : build(*found, batch);
    found->batch = batch;
  } catch (const Error& error) {
    entries_.erase(found);  // Its nodes are no longer as it says.
    if (error.diagnostics().front().kind != Kind::OutOfMemory) throw;
    return launch_each(batch, stream);
  } catch (...) {
    entries_.erase(found);
    throw;
  }
  card_.driver.launch_graph(found->executable.get(), stream);
}

api::KernelNode GraphCache::node_for(Batch& batch, size_t launch) {
  pointers_.clear();
  for (int64_t& argument : arguments_of(batch, launch)) pointers_.push_back(&argument);
  const Kernel& kernel = *batch.kernels[launch];
  return {.function = kernel.function,
          .grid = {batch.launches[launch].blocks, 1, 1},
          .block = {kernel.threads, 1, 1},
          .shared_bytes = kernel.shared_bytes,
          .arguments = pointers_.data(),
          .extra = nullptr};
}

void GraphCache::launch_each(Batch& batch, Stream stream) {
  for (size_t i = 0; i < batch.kernels.size(); ++i) {
    const api::KernelNode node = node_for(batch, i);
    card_.driver.launch(node.function, node.grid[0], 1, 1, node.block[0], 1, 1, node.shared_bytes,
                        stream, node.arguments, nullptr);
  }
}

void GraphCache::build(Entry& entry, Batch& batch) {
  const Driver& driver = card_.driver;
  entry.graph = make_owned(card_, driver.destroy_graph, driver.create_graph, 0U);
  entry.nodes.resize(batch.kernels.size());
  for (size_t i = 0; i < entry.nodes.size(); ++i) {
    const api::KernelNode node = node_for(batch, i);
    driver.add_kernel_node(&entry.nodes[i], entry.graph.get(),
                           i == 0 ? nullptr : &entry.nodes[i - 1], i == 0 ? 0 : 1, &node);
  }
  entry.executable = make_owned(card_, driver.destroy_graph_exec, driver.instantiate_graph,
                                entry.graph.get(), uint64_t{0});
}

void GraphCache::patch(Entry& entry, Batch& batch) {
  for (size_t i = 0; i < entry.nodes.size(); ++i) {
    if (entry.batch.launches[i].blocks == batch.launches[i].blocks &&
        std::ranges::equal(arguments_of(entry.batch, i), arguments_of(batch, i)))
      continue;
    const api::KernelNode node = node_for(batch, i);
    card_.driver.set_kernel_node(entry.executable.get(), entry.nodes[i], &node);
  }
}

}  // namespace onnxc::runtime::cuda
