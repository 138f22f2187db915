// Finds the fastest precision map whose loss is within a budget. See docs/tune.md.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/session/options.h"
#include "api/tune/metrics.h"
#include "api/tune/samples.h"
#include "frontend/onnx/model_files.h"
#include "opt/precision/precision_map.h"

namespace onnxc::api::tuning {

// Its functions are called on the thread that tunes.
struct Request {
  double max_loss = 0.01;
  std::optional<Metric> metric;      // With none, one is picked for each output.
  std::vector<std::string> outputs;  // Those to judge. With none, all.
  bool is_for_qdq = false;           // So the layers that QDQ cannot spell stay as they are.
  // In place of a metric: one sample's loss, from the judged outputs' names and values.
  std::function<double(std::span<const std::string> names, std::span<const RuntimeValue> reference,
                       std::span<const RuntimeValue> tuned)>
      function;
  std::function<void(std::string_view line)> progress;
};

struct OutputLoss {
  std::string output;
  Metric metric = Metric::Relative;
  double loss = 0;
  double bound = 0;                      // With the margin for sampling error.
  std::optional<double> top1_agreement;  // Beside a divergence.
};

struct Verdict {
  size_t samples = 0;
  std::vector<OutputLoss> outputs;

  const OutputLoss& worst() const {
    return *std::ranges::max_element(outputs, {}, &OutputLoss::bound);
  }
};

// One precision map that was run.
struct Trial {
  std::optional<double> speedup;  // None if this machine cannot run the target.
  int64_t bytes = 0;              // Of the program's weights and code.
  size_t integer_layers = 0;
  bool is_held_out = false;
  Verdict verdict;
};

struct Result {
  opt::PrecisionMap map;  // It has every layer, and says why for those that are spared.
  double max_loss = 0;
  std::string target;
  int threads = 0;
  size_t search_samples = 0;
  std::optional<double> plain_seconds;  // Of the float32 model, as its size is.
  int64_t plain_bytes = 0;
  std::vector<Trial> trials;  // The last is the map's, on the held-out samples.

  const Trial& after() const { return trials.back(); }
  std::optional<double> seconds_of(const Trial& trial) const {
    return trial.speedup ? std::optional(*plain_seconds / *trial.speedup) : std::nullopt;
  }
};

void check_request(const Request& request, const Options& options);  // Throws Kind::BadArgument.

// Throws Kind::BadInput for samples that will not do, and Kind::LimitExceeded if no map is both
// faster than float32 and within the budget.
Result tune(const onnx::ModelFiles& source, const Options& options, std::vector<Feed> feeds,
            const Request& request);

std::string percent(double share);  // "0.42%"

}  // namespace onnxc::api::tuning
