// One compiled group of nodes, as ONNX Runtime calls it.
#pragma once

#include "api/session.h"
#include "driver/options.h"
#include "onnx/model.h"
#include "ort/ort_api.h"

namespace onnxc::ort {

class FusedGraph : public OrtNodeComputeInfo {
 public:
  // A fault in a body, which may never run, is kept for the first run that does.
  FusedGraph(Api api, onnx::Model model, const Options& options, bool in_body,
             const std::function<void(std::string_view)>& warn);

 private:
  void compute(OrtKernelContext* context) const;

  Api api_;
  std::optional<Session> session_;
  std::vector<Diagnostic> faults_;
};

}  // namespace onnxc::ort
