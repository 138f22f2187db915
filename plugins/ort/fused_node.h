// One compiled group of nodes, as ONNX Runtime calls it.
#pragma once

#include <memory>
#include <mutex>

#include "api/compile/model.h"
#include "ort/ort_api.h"

namespace onnxc::ort {

class FusedNode : public OrtNodeComputeInfo {
 public:
  struct Place {
    bool in_body = false;  // A body may never run, so an error is kept for the first run that does.
    std::shared_ptr<RandomStreams> streams;  // The session's, so that no two graphs draw alike.
    bool ranks_are_checked = false;  // If not, a run with other ranks compiles the model for those.
  };

  // An input that has an initializer is a constant whose true value comes with the first run.
  FusedNode(Api api, onnx::Model model, const api::Options& options, const Place& place,
            const api::Warn& warn);

 private:
  using Inputs = std::vector<std::optional<RuntimeValue>>;
  using SessionPointer = std::shared_ptr<const api::Session>;

  void compute(OrtKernelContext* context) const;
  const OrtValue* operand(OrtKernelContext* context, size_t position) const;
  std::unique_ptr<api::Model> open(onnx::Model source) const;
  SessionPointer checked(SessionPointer session) const;
  SessionPointer session_for(const Inputs& inputs, OrtKernelContext* context) const;

  Api api_;
  api::Options options_;
  Place place_;
  std::vector<size_t> positions_;  // Of the program's inputs, among the node's.
  std::vector<std::pair<size_t, size_t>> late_constants_;  // An initializer, and its position.
  std::vector<std::optional<int>> declared_;  // For each input, the rank of its tensors.
  std::vector<std::optional<DType>> output_types_;
  SessionPointer own_;
  std::vector<Diagnostic> errors_;
  mutable std::mutex mutex_;
  mutable onnx::Model unfinished_;             // Until a run has brought the late constants.
  mutable std::unique_ptr<api::Model> model_;  // Only if a run may need it.
};

}  // namespace onnxc::ort
