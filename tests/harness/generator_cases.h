// Small graphs that between them reach every path of the CPU's generators. A GPU runs them too.
#pragma once

#include <ostream>
#include <string>
#include <vector>

namespace onnxc {

struct GeneratorCase {
  std::string name;
  std::string kernel;  // A kernel that must run.
  std::string text;    // For `instantiate`.
  // Each is compiled with static shapes too. The first is not degenerate.
  std::vector<std::string> sizes;
  // A compile for dynamic shapes also runs with each of these letters changed to many odd sizes.
  std::string swept;

  friend void PrintTo(const GeneratorCase& test, std::ostream* out) { *out << test.name; }
};

std::vector<GeneratorCase> generator_cases();

}  // namespace onnxc
