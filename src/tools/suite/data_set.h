// A model's stored inputs and outputs: input_N and output_N as .pb, .npy, .npz, .bin or .pt,
// inputs.npz and outputs.npz, and the SHARK suite's input.N.bin, golden_output.N.bin, NAME.input.pt
// and NAME.goldoutput.pt.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/tensor/compare.h"
#include "tools/inputs/inputs.h"

namespace onnxc::tools::suite {

struct Gold {
  RuntimeValue value;
  bool is_raw = false;       // Bytes from a file, which take the type and the shape of the result.
  bool is_random = false;    // So only its type counts.
  bool is_computed = false;  // And not stored.
};

struct DataSet {
  std::string name;
  GivenInputs inputs;
  std::vector<std::optional<Gold>> outputs;  // One for each of the model's; none if none is stored.
};

// How far a model's outputs may lie from the gold ones. docs/suite.md gives the rules.
struct Tolerances {
  Tolerance defaults;
  std::map<std::string, Tolerance> by_output;

  const Tolerance& of(const std::string& output) const {
    return by_output.contains(output) ? by_output.at(output) : defaults;
  }
};

// `defaults`, overridden by the config.txt, data.json and tolerance.json in `folder`, in that
// order.
Tolerances read_tolerances(const std::string& folder, const Tolerance& defaults);

// The folders in `folder` that have such files, and `folder` if it has some itself.
std::vector<std::string> data_sets_in(const std::string& folder);

// Throws Error, naming the file.
DataSet read_data_set(const std::string& folder, const onnx::Graph& graph);

// Gives each array of NumPy's .npz file to the input of its name, and then those without one to the
// next inputs.
void bind_npz(const std::string& path, std::span<const InputSlot> slots, InputBinder& binder);

}  // namespace onnxc::tools::suite
