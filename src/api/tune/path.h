// The choices worth trying, from the fastest to float32: each gives up the least time for the harm
// that it removes.
#pragma once

#include <span>
#include <vector>

#include "api/tune/groups.h"

namespace onnxc::api::tuning {

struct Stop {
  Choice choice;
  double harm = 0;
};

Choice fastest_choice(std::span<const Group> groups);

// The first is the fastest choice, and the last has no harm. Of those that are about equally fast,
// it has only the most exact.
std::vector<Stop> lay_path(std::span<const Group> groups);

}  // namespace onnxc::api::tuning
