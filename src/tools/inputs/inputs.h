// Finds which input of a model each given value is for.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/support/file.h"
#include "frontend/onnx/model.h"
#include "runtime/format/plan.h"

namespace onnxc::tools {

// An input of a model or a program.
struct InputSlot {
  enum class Need : uint8_t {
    Required,
    Kept,    // It has an initializer, and was named by --keep-input.
    Folded,  // It has an initializer, and can be given only by name.
  };
  std::string name;
  Need need = Need::Required;
  std::vector<Container> containers;
  std::optional<DType> dtype;
};

std::vector<InputSlot> slots_of(const onnx::Graph& graph,
                                const std::vector<std::string>& kept = {});
std::vector<InputSlot> slots_of(const plan::Plan& plan);

using GivenInputs =
    std::map<std::string, std::optional<RuntimeValue>>;  // None for the spec "(null)".

std::set<std::string> names_in(std::span<const GivenInputs> sets);  // For an api::Variant.

// Throws Kind::BadInput for an input that the plan holds as a constant.
std::vector<std::optional<RuntimeValue>> in_plan_order(const plan::Plan& plan,
                                                       const GivenInputs& given);

// As input_0.pb, input_1.pb, ..., which `InputBinder` reads back. Gives their number.
int write_inputs(FileGroup& files, const onnx::Graph& graph, const GivenInputs& given,
                 const std::string& folder);

// A .pb file goes to the input whose name it holds. All else fills the required inputs in order,
// and after those the kept ones.
class InputBinder {
 public:
  explicit InputBinder(std::span<const InputSlot> slots);  // They must outlive it.

  void read_folder(const std::string& folder);  // input_0.pb, input_1.pb, ...
  bool try_to_bind_by_name(const std::string& path);

  // `source` names the value, for the error if there is no slot left.
  const InputSlot& next_slot(const std::string& source);
  void bind(const InputSlot& slot, std::optional<RuntimeValue> value);

  const GivenInputs& given() const { return given_; }

 private:
  bool needs_an_input() const;

  std::map<std::vector<Container>, std::set<std::string>> names_;
  std::vector<const InputSlot*> in_order_;
  size_t next_ = 0;
  GivenInputs given_;
};

}  // namespace onnxc::tools
