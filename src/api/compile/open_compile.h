// The same pipeline as `compile`, open to the debugging tools between its stages.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "api/compile/compile.h"
#include "runtime/format/executable.h"

namespace onnxc::cpu {
struct Schedule;
}  // namespace onnxc::cpu

namespace onnxc::api {

// Each sees what a stage has made, and may change it.
struct CompileHooks {
  std::function<void(std::string_view pass, std::shared_ptr<Graph>& graph)> after_pass;
  std::function<void(cpu::Schedule& schedule)> after_schedule;
};

struct OpenProgram {
  runtime::Executable executable;      // Its steps and code are those that `compile` gives.
  std::shared_ptr<const Graph> graph;  // After the last pass.
  std::vector<runtime::ValuePlace> places;
};

OpenProgram compile_openly(const onnx::Model& model, const CompileOptions& options,
                           const CompileHooks& hooks = {});

// Stops after the last pass.
std::shared_ptr<const Graph> run_passes(const onnx::Model& model, const CompileOptions& options,
                                        const CompileHooks& hooks = {});

}  // namespace onnxc::api
