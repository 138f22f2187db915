// Runs the stages of a compile: reports each, names it in a fault, and dumps and verifies the IR.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "api/compile/open_compile.h"
#include "base/support/interruption.h"
#include "cpu/lower/schedule.h"

namespace onnxc::api {

class StageRunner {
 public:
  explicit StageRunner(const CompileOptions& options, CompileHooks hooks = {})
      : options_(options), hooks_(std::move(hooks)) {}

  template <class Work>
  auto operator()(std::string_view stage, const Work& work) {
    check_interruption();
    if (options_.progress) options_.progress(stage);
    try {
      return finish(stage, work());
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
  std::shared_ptr<Graph> finish(std::string_view stage, std::unique_ptr<Graph> made);
  cpu::Schedule finish(std::string_view stage, cpu::Schedule schedule) const;
  template <class Result>
  static Result finish(std::string_view /*stage*/, Result result) {
    return result;
  }

  const CompileOptions& options_;
  CompileHooks hooks_;
  int dump_count_ = 0;
};

}  // namespace onnxc::api
