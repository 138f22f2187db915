// Prepares and runs the subgraphs that a back end computes. Private to the runtime.
#pragma once

#include <exception>
#include <map>

#include "runtime/exec/buffers.h"
#include "runtime/format/backend.h"

namespace onnxc::runtime {

// Fills in `program.offloaded`, once the program has its back end and its weights.
void prepare_offloaded_subgraphs(Program::State& program);

class OffloadCaller : private onnxc_backend_host {
 public:
  // With no pool, all work is done on the calling thread.
  OffloadCaller(const Program::State& program, ThreadPool* pool);

  void call(const plan::Offload& subgraph, const ExpressionValues& values, const Buffers& buffers);
  int64_t scratch_bytes() const { return scratch_.size(); }
  void free_excess() { scratch_.free_if_oversized(); }

 private:
  struct Described {
    BackendValues values;
    uint64_t version = 0;  // Of the expression values that its sizes are from.
  };

  // Whether `work` ends well. If not, its exception waits until the back end has returned.
  template <class Work>
  static bool succeeds(onnxc_backend_host* host, const Work& work);

  const Program::State& program_;
  ThreadPool* pool_;
  std::map<const plan::Offload*, Described> described_;
  Pages scratch_;
  std::exception_ptr waiting_;
};

}  // namespace onnxc::runtime
