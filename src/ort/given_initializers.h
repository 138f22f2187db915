// The initializers that AddInitializer has put on a session's options.
//
// ONNX Runtime swaps them in only after its providers have compiled, so the graph that it offers
// still has the model's own. A session on a probe, with a copy of the options, shows them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ort/ort_api.h"
#include "tensor/tensor.h"

namespace onnxc::ort {

class GivenInitializers {
 public:
  GivenInitializers(Api api, const OrtSessionOptions* options);

  // Those that are among `names`. None if these options cannot open a probe, as is so if they have
  // external initializers too.
  std::optional<std::map<std::string, Tensor>> among(const std::vector<std::string>& names) const;

 private:
  std::map<std::string, Tensor> run_probe(const std::vector<std::string>& names) const;

  Api api_;
  std::shared_ptr<OrtSessionOptions> options_;
};

}  // namespace onnxc::ort
