// How far a model's outputs may lie from the gold ones. docs/suite.md gives the rules.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "tools/suite/data_set.h"

namespace onnxc::tools::suite {

struct Rule {
  enum class Is : uint8_t { Elementwise, Close, Rms, Mostly, Finite, Ignore };
  Is is = Is::Elementwise;
  double absolute = 0;
  double relative = 0;
  double share = 1;
};

struct Tolerances {
  Rule defaults;
  std::map<std::string, Rule> by_output;

  const Rule& of(const std::string& output) const {
    return by_output.contains(output) ? by_output.at(output) : defaults;
  }
};

struct Difference {
  std::string cause;  // The same for all models that differ in this way.
  std::string message;
};

std::optional<Difference> compare(const RuntimeValue& actual, const Gold& gold, const Rule& rule);

}  // namespace onnxc::tools::suite
