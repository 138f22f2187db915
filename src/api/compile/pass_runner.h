// Runs a list of passes: reports each, names it in an error, and dumps and verifies what it gives.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "api/compile/pipeline.h"
#include "opt/code_generator.h"

namespace onnxc::api {

// What a compile has made so far.
struct State {
  const Target& target();  // Throws if there is none for this machine and none was named.
  opt::CodeGenerator& generator();
  opt::FusedGraph& fused();

  const CompileOptions& options;
  const Hooks& hooks;
  const onnx::Model* model;
  std::shared_ptr<Graph> graph;
  std::vector<opt::InlinedComposite> composites;  // Of `graph`, until the fused graph takes them.
  runtime::Executable executable;
  std::vector<runtime::ValuePlace> places;

  // Made when first asked for.
  std::optional<Target> chosen_target;
  std::unique_ptr<opt::CodeGenerator> code_generator;
  std::optional<opt::FusedGraph> fused_graph;
};

// What a pass gives, and so how that is printed and verified.
enum class Form : uint8_t { Graph, Subgraphs, Groups, Layouts, Steps, Transfers, Memory, Code };

struct Pass {
  std::string_view name;
  Form gives;
  bool (*applies)(const State& state);
  void (*run)(State& state);
};

void run_passes(std::span<const Pass> passes, std::string_view stop_after, State& state);

}  // namespace onnxc::api
