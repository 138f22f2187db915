// Anything that flows through a model at run time: a tensor, or a container of them.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/tensor/tensor.h"

namespace onnxc {

enum class Container : uint8_t { Sequence, Optional, Map };

// Immutable, and cheap to copy.
class Datum {
 public:
  Datum() = default;
  Datum(Tensor tensor) : tensor_(std::move(tensor)) {}  // NOLINT(google-explicit-constructor)
  static Datum sequence(std::vector<Datum> items);
  static Datum none();  // An optional that holds nothing.
  static Datum some(Datum item);
  static Datum map(Tensor keys, Tensor values);  // Both of rank 1 and one length.

  bool is_tensor() const { return items_ == nullptr; }
  bool is(Container container) const { return !is_tensor() && container_ == container; }
  const Tensor& tensor() const;  // Throws InternalError for a container.
  // A sequence's items; an optional's one or none; a map's keys and then its values.
  std::span<const Datum> items() const;
  // This sequence and one more item. Appending to the result again takes amortised constant time.
  Datum appended(Datum item) const;

 private:
  struct Items;
  Datum(Container container, std::shared_ptr<Items> items, size_t item_count);
  static Datum holding(Container container, std::vector<Datum> items);

  Tensor tensor_;
  Container container_ = Container::Sequence;
  std::shared_ptr<Items> items_;  // Sequences that were appended to one another share a prefix.
  size_t item_count_ = 0;
};

std::string describe(const Datum& datum);  // "f32[2,3]", "a sequence of 4"

}  // namespace onnxc
