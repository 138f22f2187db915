// Anything that flows through a model at run time: a tensor, or a container of them.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/tensor/tensor.h"

namespace onnxc::inline base {

enum class Container : uint8_t { Sequence, Optional, Map };

// Immutable, and cheap to copy.
class RuntimeValue {
 public:
  RuntimeValue() = default;
  RuntimeValue(Tensor tensor)
      : tensor_(std::move(tensor)) {}  // NOLINT(google-explicit-constructor)
  static RuntimeValue sequence(std::vector<RuntimeValue> items);
  static RuntimeValue none();  // An optional that holds nothing.
  static RuntimeValue some(RuntimeValue item);
  static RuntimeValue map(Tensor keys, Tensor values);  // Both of rank 1 and one length.

  bool is_tensor() const { return items_ == nullptr; }
  bool is(Container container) const { return !is_tensor() && container_ == container; }
  const Tensor& tensor() const;  // Throws InternalError for a container.
  // A sequence's items; an optional's one or none; a map's keys and then its values.
  std::span<const RuntimeValue> items() const;
  // This sequence and one more item. Appending to the result again takes amortised constant time.
  RuntimeValue appended(RuntimeValue item) const;

 private:
  struct Items;
  RuntimeValue(Container container, std::shared_ptr<Items> items, size_t item_count);
  static RuntimeValue holding(Container container, std::vector<RuntimeValue> items);

  Tensor tensor_;
  Container container_ = Container::Sequence;
  std::shared_ptr<Items> items_;  // Sequences that were appended to one another share a prefix.
  size_t item_count_ = 0;
};

std::string describe(const RuntimeValue& value);  // "f32[2,3]", "a sequence of 4"

}  // namespace onnxc::inline base
