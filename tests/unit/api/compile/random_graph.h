// Random graphs whose results are well-conditioned: values stay near 1, and whatever jumps (a
// comparison, a rounding) sees only values that no arithmetic has touched.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>

#include "harness/compiled_graph.h"

namespace onnxc::api {

std::unique_ptr<Graph> random_graph(uint32_t seed);

// Sizes that any such graph accepts. Some are 0 or 1.
Sizes random_sizes(std::mt19937& random);

// A number from the environment.
inline uint32_t setting(const char* name, uint32_t usual) {
  const char* text = std::getenv(name);
  return text == nullptr ? usual : std::stoul(text);
}

}  // namespace onnxc::api
