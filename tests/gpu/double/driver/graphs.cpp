// Graphs, built node by node, and their executables.
#include <algorithm>
#include <set>

#include "driver/driver.h"

#undef cuGraphAddKernelNode
#undef cuGraphExecKernelNodeSetParams

namespace onnxc::cuda_double {
namespace {

// Handles grow, so the nodes are sorted by them.
size_t index_of(const Graph& graph, CUgraphNode handle) {
  const auto found = std::ranges::lower_bound(graph.nodes, handle, {}, &Graph::Node::handle);
  require(found != graph.nodes.end() && found->handle == handle, CUDA_ERROR_INVALID_VALUE,
          "the node is not of this graph");
  return found - graph.nodes.begin();
}

// Of the nodes that are ready the latest runs first, which shows up a missing edge.
void run(const Graph& graph) {
  std::vector<std::vector<size_t>> followers(graph.nodes.size());
  std::vector<size_t> awaited(graph.nodes.size());
  std::set<size_t, std::greater<>> ready;
  for (size_t node = 0; node < graph.nodes.size(); ++node) {
    for (const size_t earlier : graph.nodes[node].after) followers[earlier].push_back(node);
    awaited[node] = graph.nodes[node].after.size();
    if (awaited[node] == 0) ready.insert(node);
  }
  while (!ready.empty()) {
    const size_t node = ready.extract(ready.begin()).value();
    graph.nodes[node].task.run();
    for (const size_t follower : followers[node])
      if (--awaited[follower] == 0) ready.insert(follower);
  }
}

template <typename Parameters>
Task task_of(const Parameters* parameters) {
  const Parameters& p = out(parameters);
  return kernel_task(p.func, {p.gridDimX, p.gridDimY, p.gridDimZ},
                     {p.blockDimX, p.blockDimY, p.blockDimZ}, p.sharedMemBytes, p.kernelParams,
                     p.extra);
}

template <typename Parameters>
CUresult add_kernel(CUgraphNode* handle, CUgraph to, const CUgraphNode* after, size_t count,
                    const Parameters* parameters) {
  return call("cuGraphAddKernelNode", Needs::Context, [&] {
    Graph& graph = *driver().graphs[to];
    Graph::Node node{static_cast<CUgraphNode>(new_handle()), task_of(parameters)};
    for (size_t i = 0; i < count; ++i) node.after.push_back(index_of(graph, (&out(after))[i]));
    out(handle) = node.handle;
    graph.nodes.push_back(std::move(node));
  });
}

template <typename Parameters>
CUresult update_kernel(CUgraphExec handle, CUgraphNode node, const Parameters* parameters) {
  return call("cuGraphExecKernelNodeSetParams", Needs::Context, [&] {
    Graph& graph = driver().executables[handle]->graph;
    Task& task = graph.nodes[index_of(graph, node)].task;
    require(task.type == CU_GRAPH_NODE_TYPE_KERNEL, CUDA_ERROR_INVALID_VALUE, "it is no kernel");
    require(driver().graphs.live.contains(graph.origin), CUDA_ERROR_INVALID_VALUE,
            "the node went with its graph");
    task = task_of(parameters);
  });
}

}  // namespace

extern "C" {

CUresult cuGraphCreate(CUgraph* handle, unsigned flags) {
  return call(__func__, Needs::Init, [&] {
    require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the flags must be 0");
    out(handle) = driver().graphs.add({});
  });
}

CUresult cuGraphDestroy(CUgraph handle) {
  return call(__func__, Needs::Init, [&] { driver().graphs.remove(handle); });
}

CUresult cuGraphGetNodes(CUgraph handle, CUgraphNode* nodes, size_t* count) {
  return call(__func__, Needs::Init, [&] {
    const std::vector<Graph::Node>& all = driver().graphs[handle]->nodes;
    for (size_t i = 0; nodes != nullptr && i < out(count); ++i)
      nodes[i] = i < all.size() ? all[i].handle : nullptr;
    out(count) = nodes == nullptr ? all.size() : std::min(*count, all.size());
  });
}

// NOLINTBEGIN(readability-identifier-naming)
CUresult cuGraphAddKernelNode(CUgraphNode* handle, CUgraph graph, const CUgraphNode* after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS_v1* parameters) {
  return add_kernel(handle, graph, after, count, parameters);
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec handle, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS_v1* parameters) {
  return update_kernel(handle, node, parameters);
}
// NOLINTEND(readability-identifier-naming)

CUresult cuGraphAddKernelNode_v2(CUgraphNode* handle, CUgraph graph, const CUgraphNode* after,
                                 size_t count, const CUDA_KERNEL_NODE_PARAMS_v2* parameters) {
  return add_kernel(handle, graph, after, count, parameters);
}

CUresult cuGraphExecKernelNodeSetParams_v2(CUgraphExec handle, CUgraphNode node,
                                           const CUDA_KERNEL_NODE_PARAMS_v2* parameters) {
  return update_kernel(handle, node, parameters);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* handle, CUgraph from, unsigned long long flags) {
  return call(__func__, Needs::Context, [&] {
    require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the double knows no flags");
    Graph graph = *driver().graphs[from];
    graph.origin = from;
    out(handle) = driver().executables.add({&current_context(), std::move(graph)});
  });
}

// Later updates leave a queued launch as it is. Launches of one executable never overlap.
CUresult cuGraphLaunch(CUgraphExec handle, CUstream on) {
  return call(__func__, Needs::Context, [&] {
    Executable& executable = *driver().executables[handle];
    Stream& stream = stream_of(on);
    if (stream.end.capture)
      break_capture(*stream.end.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                    "a graph cannot be launched into a capture");
    submit(stream, {.run = [graph = executable.graph] { run(graph); }}, executable.last);
    executable.last = stream.end.work;
    ++driver().counts["graph_launches"];
  });
}

CUresult cuGraphExecDestroy(CUgraphExec handle) {
  return call(__func__, Needs::Init, [&] { driver().executables.remove(handle); });
}

}  // extern "C"
}  // namespace onnxc::cuda_double
