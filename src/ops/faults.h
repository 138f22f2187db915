// Collects the independent faults of a model. Nodes that have the same fault share one diagnostic.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "support/diagnostic.h"

namespace onnxc {

// "'a', 'b', 'c' and 12 more", or "none".
std::string name_list(const std::vector<std::string>& names);

class Faults {
 public:
  void add(Diagnostic diagnostic);
  void add(Kind kind, std::string message, const SourceNode& node = {});
  size_t count() const { return groups_.size(); }
  void throw_if_any() const;  // One Error, in the order in which they were first added.

 private:
  struct Group {
    Diagnostic first;
    std::vector<std::string> nodes;
  };
  std::vector<Group> groups_;
  std::map<std::tuple<Kind, std::string, std::string>, size_t> group_of_;  // Operator and message.
};

}  // namespace onnxc
