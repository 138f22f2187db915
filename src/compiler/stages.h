// Runs the stages of a compile: reports each, names it in a fault, and dumps and verifies the IR.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "compiler/compile.h"
#include "support/interruption.h"

namespace onnxc {

class StageRunner {
 public:
  explicit StageRunner(const CompileOptions& options) : options_(options) {}

  template <class Work>
  auto operator()(std::string_view stage, const Work& work) {
    check_interruption();
    if (options_.progress) options_.progress(stage);
    try {
      auto result = work();
      if constexpr (std::is_same_v<decltype(result), std::unique_ptr<Graph>>)
        examine(stage, *result);
      return result;
    } catch (Error& error) {
      error.locate(Stage::Compile);
      throw;
    } catch (const InternalError& error) {
      throw InternalError(std::string(error.what()) + ", in stage '" + std::string(stage) + "'");
    }
  }

  bool dumps() const { return !options_.dump_folder.empty(); }
  void dump(std::string_view name, std::string_view text);

 private:
  void examine(std::string_view stage, const Graph& graph);

  const CompileOptions& options_;
  int dump_count_ = 0;
};

}  // namespace onnxc
