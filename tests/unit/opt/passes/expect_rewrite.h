// IR in, IR out.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "ir/graph.h"

namespace onnxc::opt {

// Never is for a graph that every input makes fail, as a constant index out of range does.
enum class Runs : uint8_t { OnSomeInputs, Never };

// Both graphs must be valid, and on random inputs give the same results or both fail.
// The inputs have equal and unequal sizes, NaNs, infinities, and integers of every magnitude.
void expect_same_results(const Graph& before, const Graph& after, Runs runs = Runs::OnSomeInputs);

// The text of a graph with each constant before its first use.
std::string canonical_text(const Graph& graph);

// The pass turns `before` into `after`, wherever their constants stand, and keeps the results.
void expect_rewrite(const std::function<std::shared_ptr<Graph>(std::shared_ptr<Graph>)>& pass,
                    const std::string& before, const std::string& after,
                    Runs runs = Runs::OnSomeInputs);
void expect_simplified(const std::string& before, const std::string& after,
                       Runs runs = Runs::OnSomeInputs);

}  // namespace onnxc::opt
