// The compiler's one entry point.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "api/session/options.h"
#include "runtime/format/executable.h"

namespace onnxc::api {

// All of these throw Error for a model that is refused.
runtime::Executable compile(const onnx::Model& model, const CompileOptions& options);
runtime::Executable compile(std::unique_ptr<Graph> graph, const CompileOptions& options);

enum class Listing : uint8_t { Ir, Llvm, Assembly };
std::string compile_to_listing(const onnx::Model& model, const CompileOptions& options,
                               Listing listing);
std::string compile_to_listing(std::unique_ptr<Graph> graph, const CompileOptions& options,
                               Listing listing);

}  // namespace onnxc::api
