// The compiler's one entry point.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "api/session/options.h"
#include "runtime/format/executable.h"

namespace onnxc::opt {
class CodeGenerator;
}  // namespace onnxc::opt

namespace onnxc::api {

// An ONNX model, or a graph that stands for its first passes' result.
struct Source {
  Source(const onnx::Model& onnx) : model(&onnx) {}            // NOLINT(*-explicit-*)
  Source(std::unique_ptr<Graph> ir) : graph(std::move(ir)) {}  // NOLINT(*-explicit-*)
  Source(std::shared_ptr<Graph> ir) : graph(std::move(ir)) {}  // NOLINT(*-explicit-*)

  const onnx::Model* model = nullptr;
  std::shared_ptr<Graph> graph;
};

enum class Listing : uint8_t { Ir, Llvm, Assembly };

// The last pass that takes a graph and gives one.
inline constexpr std::string_view kLastRewrite = "decompose";

// For tools and tests that look inside a compile.
struct Hooks {
  std::string_view stop_after;     // The name of a pass.
  std::optional<Listing> listing;  // Stops as soon as it can print that.
  bool note_places = false;
  // These may change what they see.
  std::function<void(std::string_view pass, std::shared_ptr<Graph>& graph)> after_rewrite;
  std::function<void(plan::Plan& plan, opt::CodeGenerator& generator)> after_lowering;
};

struct Compilation {
  runtime::Executable executable;
  std::shared_ptr<const Graph> graph;  // The last one. `places` are of its values.
  std::vector<runtime::ValuePlace> places;
  std::string listing;
};

// Throws Error for a model that is refused.
Compilation compile(Source source, const CompileOptions& options, const Hooks& hooks = {});

// The graph in whose layers a precision is chosen.
std::shared_ptr<Graph> graph_with_layers(const onnx::Model& model, const CompileOptions& options);

}  // namespace onnxc::api
