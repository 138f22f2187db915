// The weights of a program, as recipes over the graph's constants. Each is stored once in each
// form.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "cpu/generators/contraction.h"
#include "cpu/generators/winograd.h"
#include "cpu/lower/coded_weights.h"
#include "ir/graph.h"
#include "runtime/format/executable.h"

namespace onnxc::cpu {

class Weights {
 public:
  explicit Weights(std::shared_ptr<const Graph> graph) : graph_(std::move(graph)) {}

  // Each returns the offset of the weights.
  int64_t add(const Tensor& tensor);
  int64_t add(ValueId constant);
  int64_t add_packed(ValueId constant, int64_t first_element, const PanelLayout& layout);
  int64_t add_transformed(ValueId constant, const WinogradFilters& layout);
  int64_t add_coded(const CodedMatrix& matrix, int64_t width);

  std::vector<runtime::LazyConstant> take() { return std::move(recipes_); }

 private:
  using Fill = std::function<void(std::span<std::byte>)>;
  int64_t append(int64_t bytes, Fill fill);
  int64_t find_or_append(ValueId constant, std::vector<int64_t> form, int64_t bytes, Fill fill);

  std::shared_ptr<const Graph> graph_;
  std::vector<runtime::LazyConstant> recipes_;
  // By the elements of a stored constant, which its reshapes share, or else by value; and by form.
  std::map<std::tuple<const std::byte*, int64_t, std::vector<int64_t>>, int64_t> offsets_;
};

}  // namespace onnxc::cpu
