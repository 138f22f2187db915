// The initializers that AddInitializer has put on a session's options.
//
// ONNX Runtime swaps them in only after its providers have compiled, so the graph that it offers
// still has the model's own. A copy of the options refuses to take such a name again, and a session
// on a probe shows the values.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/tensor/tensor.h"
#include "ort/ort_api.h"

namespace onnxc::ort {

class GivenInitializers {
 public:
  GivenInitializers(Api api, const OrtSessionOptions* options);

  std::set<std::string> among(const std::set<std::string>& names) const;

  // None if these options cannot open a probe, as is so if they have external initializers too.
  std::optional<std::map<std::string, Tensor>> values_of(const std::set<std::string>& given) const;

 private:
  std::shared_ptr<OrtSessionOptions> copy_of(const OrtSessionOptions* options) const;
  std::map<std::string, Tensor> run_probe(const std::vector<std::string>& names) const;

  Api api_;
  std::shared_ptr<OrtSessionOptions> options_;
};

}  // namespace onnxc::ort
