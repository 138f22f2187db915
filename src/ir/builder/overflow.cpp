// Decides whether arithmetic on dynamic sizes may be taken not to overflow or round, and guards it.
#include <algorithm>
#include <limits>

#include "ir/builder/emit.h"
#include "ir/dim/node.h"

namespace onnxc::inline ir {
namespace {

constexpr int64_t kSmallSize = 32;
constexpr int64_t kElementsOfALargeInput = int64_t{1} << 25;
constexpr int64_t kElementsOfAnyInput = int64_t{1} << 38;

bool is_within(Range range, int64_t most) { return -most <= range.min && range.max <= most; }

// The largest that a symbol is while the tensor that binds it has at most so many elements.
int64_t largest_size(const Graph& graph, Dim symbol, int64_t elements) {
  if (const std::optional<ValueId> binder = graph.binder_of(symbol.newest_symbol())) {
    for (const Dim dim : graph.at(*binder).type.shape)
      if (dim.is_constant() && dim.constant() > 0) elements /= dim.constant();
  }
  return std::min(elements, symbol.range().max);
}

bool guard_within(Graph& graph, Dim dim, int64_t most, DType dtype) {
  for (const Condition& bound : {at_most(dim, most), at_least(dim, -most)}) {
    require(graph, bound, Kind::LimitExceeded,
            "arithmetic on dynamic sizes comes to {}, which {} does not hold\n"
            "compile the model with static input shapes",
            {dim, std::string(name_of(dtype))});
  }
  return true;
}

}  // namespace

bool builder::secure_integer(Graph& graph, Dim dim, DType dtype) {
  if (dim.is_constant()) return true;
  if (dims::is_wild(dim)) return dtype != DType::I32;  // No sum or product takes one.
  const int64_t most = dtype == DType::I32 ? std::numeric_limits<int32_t>::max() : int64_t{1} << 62;
  if (is_within(dim.range(), most)) return true;
  if (dim.range().max < -most || dim.range().min > most) return false;

  std::vector<int64_t> sizes(dim.newest_symbol() + 1, kSmallSize);
  const auto fits = [&] {
    const int64_t value = evaluate(dim, sizes);
    return is_within({value, value}, most);
  };
  if (!fits()) return false;
  std::fill(sizes.begin(), sizes.end(), 1);
  for (const Dim part : subexpressions(dim)) {
    if (!dims::is_symbol(part)) continue;
    sizes[part.newest_symbol()] = largest_size(graph, part, kElementsOfALargeInput);
    if (!fits()) return false;
    sizes[part.newest_symbol()] = 1;
  }
  return guard_within(graph, dim, most, dtype);
}

bool builder::secure_significand(Graph& graph, Dim dim, DType dtype) {
  const int64_t most = int64_t{1} << (dtype == DType::F32 ? 24 : 53);
  if (is_within(dim.range(), most)) return true;
  const Dim capped = substitute(dim, [&](Dim part) {
    if (!dims::is_symbol(part) || !graph.binder_of(part.newest_symbol()) ||
        graph.at(*graph.binder_of(part.newest_symbol())).op() != Op::Input)
      return std::optional<Dim>();
    return std::optional(min(part, largest_size(graph, part, kElementsOfAnyInput)));
  });
  return is_within(capped.range(), most) && guard_within(graph, dim, most, dtype);
}

}  // namespace onnxc::inline ir
