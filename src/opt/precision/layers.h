// The layers of a model: what a precision can be chosen for.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "opt/precision/precision_map.h"

namespace onnxc::opt {

// A matmul or a convolution of f32 that has to run.
struct Layer {
  enum class Kind : uint8_t {
    MatMul,       // By one constant matrix on the right.
    Convolution,  // By constant filters.
    Attention,    // A matmul of two activations.
    Other,        // A constant on the left, several matrices, or filters that a run computes.
  };

  std::string name;  // Its node's. Where that is taken, with "#2", "#3" and so on after it.
  Value contraction;
  Kind kind = Kind::Other;
  bool has_quantised_weights = false;  // The model has rounded them to 8 bits or fewer.
  bool has_quantised_input = false;
  bool is_last = false;  // It reaches an output through no other layer.

  Value input() const { return contraction.operand(0); }
  Value weights() const { return contraction.operand(1); }
  bool has_weights() const { return kind == Kind::MatMul || kind == Kind::Convolution; }
  // Of the input and of the result.
  int channel_axis() const { return contraction.op() == Op::MatMul ? contraction.rank() - 1 : 1; }
  Dim depth() const;  // The terms of each sum.
};

// In a graph as it is imported, in the order in which they run.
std::vector<Layer> find_layers(Graph& graph);

// Why the layer cannot compute in this precision on any target. Empty if it can.
std::string why_impossible(const Layer& layer, Precision precision);

}  // namespace onnxc::opt
