// Tells the user what a long compile is doing. A short one prints nothing.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "api/compile/compile.h"
#include "tools/cli/reporter.h"
#include "tools/cli/stopwatch.h"

namespace onnxc::tools::cli {

class Progress {
 public:
  explicit Progress(DiagnosticsForm form);

  void begin(std::string_view stage);

  // `options`, with the compiler's stages reported here. This object must outlive the result.
  api::CompileOptions watching(api::CompileOptions options);

 private:
  void wait_then_show(const std::stop_token& stop);
  void show() const;

  Reporter reporter_;
  Stopwatch stopwatch_;
  std::mutex mutex_;
  std::condition_variable_any waiting_;  // It allocates, which the timer could not report.
  std::string stage_;
  bool shown_ = false;
  std::jthread timer_;  // Last, so that it stops before the rest is destroyed.
};

}  // namespace onnxc::tools::cli
