// One compiled group of nodes, as ONNX Runtime calls it.
#pragma once

#include <map>
#include <mutex>

#include "api/session/options.h"
#include "api/session/session.h"
#include "frontend/onnx/model.h"
#include "ort/ort_api.h"

namespace onnxc::ort {

class FusedGraph : public OrtNodeComputeInfo {
 public:
  struct Place {
    bool in_body = false;  // A body may never run, so a fault is kept for the first run that does.
    std::shared_ptr<RandomStreams> streams;  // The session's, so that no two graphs draw alike.
    bool ranks_are_checked = false;  // If not, a run with other ranks compiles the model for those.
  };

  // An input that has an initializer is a constant whose true value comes with the first run.
  FusedGraph(Api api, onnx::Model model, const api::Options& options, const Place& place,
             const std::function<void(std::string_view)>& warn);

 private:
  using Inputs = std::vector<std::optional<RuntimeValue>>;
  using Ranks = std::vector<std::optional<int>>;  // For each input, that of its tensors.

  void compute(OrtKernelContext* context) const;
  const OrtValue* operand(OrtKernelContext* context, size_t position) const;
  const api::Session& session_for(const Inputs& inputs, OrtKernelContext* context) const;
  onnx::Model model_for(const Ranks& ranks, OrtKernelContext* context) const;

  Api api_;
  api::Options options_;
  std::shared_ptr<RandomStreams> streams_;
  std::vector<size_t> positions_;  // Of the program's inputs, among the node's.
  std::vector<std::pair<size_t, size_t>> late_constants_;  // An initializer, and its position.
  Ranks declared_;
  std::optional<api::Session> usual_;
  std::vector<Diagnostic> faults_;
  std::optional<onnx::Model> model_;  // Only if a run may need it.
  mutable std::mutex mutex_;
  mutable std::map<Ranks, api::Session> others_;
};

}  // namespace onnxc::ort
