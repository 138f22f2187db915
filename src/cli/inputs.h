// Reads the values that --inputs and --input give, and finds which input each is for.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/arguments.h"
#include "tensor/datum.h"

namespace onnxc::cli {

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

using GivenInputs = std::map<std::string, std::optional<Datum>>;  // None for the spec "(null)".

// A file of --inputs goes to the input whose name it holds. The other files, and then the specs,
// fill the required inputs in order, and after those the kept ones.
// Gives a set for each folder, or one if there is none.
std::vector<GivenInputs> read_inputs(const Arguments& arguments, std::span<const InputSlot> slots);

}  // namespace onnxc::cli
