// Runs a program as it is, and shows the caller what each step has computed.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "runtime/exec/program.h"
#include "runtime/format/value_place.h"

namespace onnxc::runtime {

struct StepResult {
  int32_t id = plan::kNone;  // As in its ValuePlace, if a kernel made it.
  RuntimeValue value;        // A kernel's is a row-major copy.
};

// A branch or a loop comes after the steps that it ran, and its time includes their observation.
using ObserveStep =
    std::function<void(const plan::Step& step, double seconds, std::span<const StepResult>)>;

// A kernel shows only the results that `places` list.
std::vector<RuntimeValue> run_observed(const std::shared_ptr<const Program>& program,
                                       std::shared_ptr<ThreadPool> pool,
                                       std::span<const std::optional<RuntimeValue>> inputs,
                                       std::span<const plan::ValuePlace> places,
                                       const ObserveStep& observe);

}  // namespace onnxc::runtime
