// The cards that the double pretends to have, and the faults that it plants.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace onnxc::cuda_double {

struct Card {
  int capability;
  const char* name;
  int multiprocessors;
  int threads_per_multiprocessor;
  int shared_bytes_per_block;  // Once a function's attribute is raised.
};

class Settings {
 public:
  Settings();  // From the environment.

  bool set(std::string_view name, const char* value);
  const std::string& text(std::string_view name) const;
  int64_t number(std::string_view name) const;
  Card card() const;

 private:
  std::map<std::string, std::string, std::less<>> values_;
};

}  // namespace onnxc::cuda_double
