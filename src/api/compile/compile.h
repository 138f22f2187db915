// The compiler's one entry point.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/target/target.h"
#include "frontend/importer/import.h"
#include "runtime/format/executable.h"

namespace onnxc::api {

enum class Precision : uint8_t {
  F32,
  Bf16,  // Contractions round their operands to bf16, on a target with bf16 dot products.
};

struct CompileOptions {
  frontend::ImportOptions import;
  bool optimize = true;          // If not, the program runs wholly in the evaluator.
  std::optional<Target> target;  // This machine's, if none.
  // The CPU to emit code for, if not the target's: tests run every schedule on any host.
  std::optional<Target> code_target;
  Precision precision = Precision::F32;
  // Weights may be transformed, to save arithmetic, up to this many times the model's size.
  double weight_growth = 3;
  std::string offload;  // The name of a back end that computes what it can, or empty.
  // It gets the regions that have this many operations for each element on their border.
  double offload_threshold = 2;
  std::string dump_folder;                               // Gets the IR after each pass.
  bool verify = false;                                   // Checks the IR after each pass.
  std::function<void(std::string_view stage)> progress;  // Called as each stage begins.
};

// All of these throw Error for a model that is refused.
runtime::Executable compile(const onnx::Model& model, const CompileOptions& options);
runtime::Executable compile(std::unique_ptr<Graph> graph, const CompileOptions& options);

enum class Listing : uint8_t { Ir, Llvm, Assembly };
std::string compile_to_listing(const onnx::Model& model, const CompileOptions& options,
                               Listing listing);
std::string compile_to_listing(std::unique_ptr<Graph> graph, const CompileOptions& options,
                               Listing listing);

}  // namespace onnxc::api
