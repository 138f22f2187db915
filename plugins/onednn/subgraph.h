// An offloaded subgraph: its reordered weights, and its primitives for the latest sizes.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "onednn/script.h"

namespace onnxc::onednn {

class Subgraph {
 public:
  Subgraph();
  ~Subgraph();

  // Threads may call it at once. Throws Refusal.
  void run(Values values, onnxc_backend_host& host);

 private:
  struct Instance;  // For one set of sizes, and one caller at a time.

  std::unique_ptr<Instance> take_idle(const Dims& key);
  std::unique_ptr<Instance> instantiate(Values values, dnnl::stream& stream);
  void* weights_for(const Script::Buffer& buffer, Values values, dnnl::stream& stream);

  std::mutex idle_mutex_;
  std::list<std::unique_ptr<Instance>> idle_;  // The latest first.
  std::mutex weights_mutex_;
  std::multimap<int32_t, dnnl::memory> weights_;  // By value.
};

}  // namespace onnxc::onednn
