// Asks whether rounding alone can lead to a result.
//
// After an ArgMax, a Floor or a division by nearly nothing, the last bit makes any difference, so
// no tolerance can tell. Instead the work is done again and again with its inexact results jittered
// (Monte Carlo arithmetic). An element is excused only if those samples reach it from both sides,
// or agree on no digit of it.
#pragma once

#include <functional>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "ir/evaluator/evaluate.h"

namespace onnxc::tools::debug {

// How far rounding may move each element of a tensor. Empty if it is exact.
using Leeway = std::vector<float>;

class LeewayRule {
 public:
  // A tolerance below the default narrows every leeway in proportion.
  LeewayRule(const Graph& graph, double tolerance);

  // For a sum it follows from the magnitudes of its own terms. What comes from weights and shapes
  // alone has none, nor has arithmetic on short numbers: a tie there is a true one.
  Leeway of_result(ValueId id, const Tensor& value, std::span<const Tensor> operands,
                   const Compute& compute) const;
  Leeway of_input(const Tensor& value) const;  // For one that was computed elsewhere.

 private:
  const Graph& graph_;
  double narrowing_;
  std::vector<bool> from_data_;
};

// One way in which rounding might go. Sample 0 moves nothing, 1 all up, 2 all down, and the others
// each element at random.
class Jitter {
 public:
  explicit Jitter(int number) : number_(number), random_(number) {}

  bool moves() const { return number_ != 0; }
  Tensor operator()(const Tensor& value, const Leeway& leeway);

 private:
  int number_;
  std::minstd_rand random_;
};

// Computes the values that the results stand for. None if that fails.
using Sample = std::function<std::optional<std::vector<RuntimeValue>>(Jitter& jitter)>;

bool rounding_explains(std::span<const RuntimeValue> results, const Sample& sample,
                       double tolerance);

}  // namespace onnxc::tools::debug
