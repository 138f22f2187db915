// Compares a program's outputs with the float32 model's, on the samples of the search or on those
// that are held out from it.
#pragma once

#include <span>
#include <vector>

#include "api/tune/stored_values.h"
#include "api/tune/tune.h"
#include "api/tune/workbench.h"

namespace onnxc::api::tuning {

class Judge {
 public:
  // Runs the workbench's program, the float32 model, on all samples. `graph` is that model's.
  // Throws Kind::BadInput if they cannot show whether a loss is within the budget.
  Judge(Workbench& workbench, Graph& graph, std::vector<Sample> samples, const Request& request);

  std::span<const Sample> search_samples() const { return std::span(samples_).first(searched_); }
  // The judged outputs, if all are long vectors that follow small errors smoothly; or else none.
  std::vector<size_t> smooth_outputs() const;

  // The bounds are what the held-out samples are likely to give. It stops early on a clear miss.
  Verdict try_out(Workbench& workbench) const { return assess(workbench, false); }
  Verdict judge(Workbench& workbench) const { return assess(workbench, true); }

 private:
  struct Criterion {
    size_t output = 0;  // Among those that are judged.
    Metric metric = Metric::Custom;
    bool is_smooth = false;
  };

  void choose_outputs(const plan::Plan& plan);
  void choose_metrics(Graph& graph, const plan::Plan& plan);
  void keep_references(Workbench& workbench);
  void check_decisions() const;
  void put_away_held_out();
  Sample held_out_sample(size_t index) const;
  Outputs judged_among(const Outputs& outputs) const;
  Verdict assess(Workbench& workbench, bool is_held_out) const;

  const Request& request_;
  std::vector<Sample> samples_;  // After those of the search, their inputs are mere marks.
  size_t searched_ = 0;
  StoredValues held_out_inputs_;
  std::vector<size_t> outputs_;  // Those that are judged, by their place in the model.
  std::vector<std::string> names_;
  std::vector<Criterion> criteria_;
  StoredValues references_;
};

}  // namespace onnxc::api::tuning
