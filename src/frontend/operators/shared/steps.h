// What the operators share that go through a batch of sequences, step by step or all at once.
#pragma once

#include "frontend/operators/shared/loop.h"

namespace onnxc::frontend {

// A plan for exactly `iterations` iterations. Its body gives `condition` back unchanged.
LoopPlan counted_loop(const Node& node, Dim iterations, Values carried);

Value backwards(Value steps);  // Along the first axis.

// Guards that all of `lengths` are from 0 to `most`. The message names the one that is not.
void require_lengths(const Node& node, Value lengths, Dim most);
// The i64 lengths in input `index`, one for each row of the batch and none beyond `steps`.
Value sequence_lengths(const Node& node, int index, Dim batch, Dim steps);

// Input `index`, which must have exactly `shape`.
Value input_of_shape(const Node& node, int index, const Shape& shape, TypeSet types);
// The same for weights and states: it has the element type of input 0, and is widened.
Value parameter_of_shape(const Node& node, int index, const Shape& shape);

}  // namespace onnxc::frontend
