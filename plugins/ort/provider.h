// The execution provider of one session: it claims nodes, and compiles the groups that it gets.
#pragma once

#include <exception>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include "api/session/options.h"
#include "base/support/random_streams.h"
#include "frontend/onnx/model.h"
#include "ort/given_initializers.h"
#include "ort/ort_api.h"

namespace onnxc::ort {

inline constexpr const char* kProviderName = "OnnxcExecutionProvider";

class Provider : public OrtEp {
 public:
  Provider(Api api, const OrtSessionOptions* session_options, const OrtLogger* logger);

 private:
  void read_options(const OrtSessionOptions* session_options);
  std::set<std::string> hidden_among(const std::set<std::string>& names) const;
  std::string why_left_whole(const onnx::Node& node) const;
  std::string why_not_free(const OrtNode* node) const;
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims);
  std::vector<std::vector<size_t>> choose_groups(const OrtGraph* graph,
                                                 OrtNodeFusionOptions& fusion);
  onnx::Model read_with_given(const OrtGraph* graph);
  onnx::Model model_of(const OrtGraph* graph, const OrtNode* fused_node);
  bool is_checked(const onnx::ValueInfo& input) const;
  void compile(std::span<const OrtGraph*> graphs, const OrtNode** fused_nodes,
               OrtNodeComputeInfo** results);
  void log(OrtLoggingLevel level, std::string_view text);

  Api api_;
  const OrtLogger* logger_;
  api::Options options_;
  std::shared_ptr<RandomStreams> streams_;
  bool explain_ = false;
  bool cpu_fallback_ = true;
  bool doubts_string_lists_ = true;
  GivenInitializers given_;
  std::set<std::string, std::less<>> logged_;  // A graph may be offered more than once.
  std::exception_ptr refusal_;
  std::set<std::string> checked_inputs_;
  bool in_body_ = false;  // Of the graph that was offered last, and is compiled next.
};

}  // namespace onnxc::ort
