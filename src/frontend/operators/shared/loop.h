// Builds the Loop primitive of a node, with types for its carried values that hold on every
// iteration.
//
// The body is defined with the types of the first iteration, and again with wider ones until its
// results fit them. What had to be widened is remembered, so that a loop inside another does not
// start afresh for each attempt at the outer one, which would take time exponential in their depth.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "frontend/importer/node.h"

namespace onnxc::frontend {

struct LoopPlan {
  Value max_iterations;  // An i64 scalar.
  Value condition;       // A bool scalar.
  Values carried;
  // Given the iteration's number and the carried values, it gives (go on, carried..., to be
  // stacked...), or none if it is certain to fail.
  std::function<std::optional<Values>(Value iteration, const Values& carried)> body;
  // Static types for what is to be stacked, in case the body never runs and cannot tell them.
  std::vector<Type> stacked_types;
};

// Gives (carried..., stacked...).
Values build_loop(const Node& node, const LoopPlan& plan);

// ---- For operators that go through a batch of sequences, step by step or all at once

// A plan for exactly `iterations` iterations. Its body gives `condition` back unchanged.
LoopPlan counted_loop(const Node& node, Dim iterations, Values carried);

Value backwards(Value steps);  // Along the first axis.

// Guards that all of `lengths` are from 0 to `most`. The message names the one that is not.
// Returns the longest.
Dim require_lengths(const Node& node, Value lengths, Dim most);
void require_within_steps(const Node& node, Dim length, Dim most);
// The i64 lengths in input `index`, one for each row of the batch and none beyond `steps`.
Value sequence_lengths(const Node& node, int index, Dim batch, Dim steps);

}  // namespace onnxc::frontend
