// The primitive IR as text. Statements end at a line break or a semicolon.
//
//   x = input f32[n,3,8]; t = transpose x [2,0,1]; y = exp t; return y
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ir/graph.h"

namespace onnxc {

struct PrintOptions {
  bool origins = true;           // The source nodes of each primitive.
  bool large_constants = false;  // If not, they are elided, and the text does not parse back.
};

// Prints what `run_order` keeps. With all options on, parsing loses nothing that a run needs.
std::string print_graph(const Graph& graph, PrintOptions options = {});

// Result types may be left out where the builder can infer them. Throws Kind::BadIrText.
std::unique_ptr<Graph> parse_graph(std::string_view text);

}  // namespace onnxc
