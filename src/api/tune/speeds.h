// Finds which formats make each group of layers faster, by timing the whole model in each.
#pragma once

#include <functional>
#include <span>

#include "api/tune/groups.h"
#include "api/tune/workbench.h"

namespace onnxc::api::tuning {

// Gives each group its ladder, with no harms yet. `time` compiles a choice, and times it.
//
// Where this machine cannot run the target, nothing is timed: the groups get what the presets
// would give them, with times that are guessed from those of `plain`, the float32 model.
void build_ladders(std::span<Group> groups, std::span<const Layer> layers,
                   const Workbench& workbench, const Timing& plain,
                   const std::function<Timing(const Choice&)>& time);

}  // namespace onnxc::api::tuning
