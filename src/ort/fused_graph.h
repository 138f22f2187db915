// One compiled group of nodes, as ONNX Runtime calls it.
#pragma once

#include "api/session.h"
#include "driver/options.h"
#include "ort/ort_api.h"

namespace onnxc::ort {

class FusedGraph : public OrtNodeComputeInfo {
 public:
  // `fused_node` stands for `graph`, and gives the order of inputs and outputs.
  FusedGraph(Api api, const OrtGraph* graph, const OrtNode* fused_node, const Options& options,
             const std::function<void(std::string_view)>& warn);

 private:
  void compute(OrtKernelContext* context) const;

  Api api_;
  Session session_;
};

}  // namespace onnxc::ort
