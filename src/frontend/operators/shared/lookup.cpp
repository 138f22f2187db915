#include "frontend/operators/shared/lookup.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "ir/library/library.h"
#include "ir/library/tables.h"

namespace onnxc::frontend {
namespace {

// The positions of the keys in sorted order. Of equal keys, a search finds the first.
template <class Key>
Integers last_first_order(std::span<const Key> keys) {
  Integers order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return a > b ? !KeyOrder()(keys[b], keys[a]) : KeyOrder()(keys[a], keys[b]);
  });
  return order;
}

Integers search_order(const Tensor& keys) {
  if (keys.dtype() == DType::String) return last_first_order(keys.elements<std::string>());
  if (keys.dtype() == DType::F64) return last_first_order(keys.elements<double>());
  return last_first_order(keys.elements<int64_t>());
}

Tensor widened(const Tensor& keys) {
  if (keys.dtype() == DType::String) return keys;
  if (is_float(keys.dtype()))
    return Tensor::of_floats(DType::F64, keys.extents(), keys.to_floats());
  return Tensor::of_integers(DType::I64, keys.extents(), keys.to_integers());
}

}  // namespace

Tensor float_list(const Node& node, std::string_view name) {
  if (!node.has(name)) return {};
  const std::vector<float>& numbers = node.numbers(name);
  Tensor list = Tensor::uninitialized(DType::F32, {std::ssize(numbers)});
  std::copy(numbers.begin(), numbers.end(), list.mutable_elements<float>().begin());
  return list;
}

Tensor integer_list(const Node& node, std::string_view name) {
  const Integers integers = node.integers(name, {});
  return Tensor::of_integers(DType::I64, {std::ssize(integers)}, integers);
}

Tensor string_list(const Node& node, std::string_view name) {
  if (!node.has(name)) return Tensor::of_strings({0}, {});
  return Tensor::of_strings({std::ssize(node.texts(name))}, node.texts(name));
}

Tensor tensor_list(const Node& node, std::string_view name) {
  if (!node.has(name)) return {};
  const Tensor& tensor = node.tensor(name);
  if (tensor.dtype() != DType::String && !kNumbers.contains(tensor.dtype()))
    Node::reject(name, fmt::format("cannot hold {}", name_of(tensor.dtype())));
  return tensor.reshaped({tensor.size()}).aligned();
}

Tensor only_list(std::string_view names, std::initializer_list<Tensor> lists) {
  const auto is_given = [](const Tensor& list) { return list.size() > 0; };
  if (std::count_if(lists.begin(), lists.end(), is_given) != 1)
    Node::reject(names, "must be given in exactly one of its forms, and not be empty");
  return *std::find_if(lists.begin(), lists.end(), is_given);
}

void expect_length(std::string_view name, const Tensor& list, int64_t length) {
  if (list.size() != length)
    Node::reject(name, fmt::format("must have {} values, but has {}", length, list.size()));
}

Value find_in(Value x, const Tensor& keys, IfUnknown if_unknown) {
  if ((x.dtype() == DType::String) != (keys.dtype() == DType::String)) {
    throw Error(Kind::TypeMismatch, fmt::format("cannot look up {} among keys of {}",
                                                name_of(x.dtype()), name_of(keys.dtype())));
  }
  const Tensor wide = widened(keys);
  Integers order = search_order(wide);
  Tensor sorted = Tensor::uninitialized(wide.dtype(), wide.extents());
  for (int64_t i = 0; i < sorted.size(); ++i) copy_elements(sorted, i, wide, order[i], 1);
  order.push_back(keys.size());

  Graph& graph = x.graph();
  const Value found =
      call_library(graph, "find_keys", Values{cast(x, wide.dtype()), constant(graph, sorted)},
                   {attribute("required", if_unknown == IfUnknown::Fail ? 1 : 0)})[0];
  if (std::is_sorted(order.begin(), order.end())) return found;
  return take(constant(graph, Tensor::of_integers(DType::I64, {std::ssize(order)}, order)), found,
              0);
}

}  // namespace onnxc::frontend
