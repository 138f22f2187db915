#include "base/tensor/runtime_value.h"

#include <fmt/core.h>

#include <atomic>

#include "base/support/diagnostic.h"
#include "base/support/memory.h"

namespace onnxc::inline base {

// `slots` never moves. Whoever raises `claimed` fills that slot, which no other RuntimeValue can
// see yet.
struct RuntimeValue::Items {
  Items(std::vector<RuntimeValue> slots, size_t claimed)
      : slots(std::move(slots)), claimed(claimed) {}

  std::vector<RuntimeValue> slots;
  std::atomic<size_t> claimed;
};

RuntimeValue::RuntimeValue(Container container, std::shared_ptr<Items> items, size_t item_count)
    : container_(container), items_(std::move(items)), item_count_(item_count) {}

RuntimeValue RuntimeValue::holding(Container container, std::vector<RuntimeValue> items) {
  const size_t count = items.size();
  return {container, std::make_shared<Items>(std::move(items), count), count};
}

RuntimeValue RuntimeValue::sequence(std::vector<RuntimeValue> items) {
  return holding(Container::Sequence, std::move(items));
}

RuntimeValue RuntimeValue::none() { return holding(Container::Optional, {}); }

RuntimeValue RuntimeValue::some(RuntimeValue item) {
  return holding(Container::Optional, {std::move(item)});
}

RuntimeValue RuntimeValue::map(Tensor keys, Tensor values) {
  ONNXC_CHECK(keys.rank() == 1 && keys.extents() == values.extents());
  return holding(Container::Map, {std::move(keys), std::move(values)});
}

const Tensor& RuntimeValue::tensor() const {
  ONNXC_CHECK(is_tensor());
  return tensor_;
}

std::span<const RuntimeValue> RuntimeValue::items() const {
  ONNXC_CHECK(!is_tensor());
  return {items_->slots.data(), item_count_};
}

RuntimeValue RuntimeValue::appended(RuntimeValue item) const {
  ONNXC_CHECK(is(Container::Sequence));
  const size_t count = item_count_ + 1;
  std::shared_ptr<Items> target = items_;
  size_t expected = item_count_;
  if (count > target->slots.size() || !target->claimed.compare_exchange_strong(expected, count)) {
    std::vector<RuntimeValue> slots;
    reserve_checked(slots, 2 * static_cast<int64_t>(count));
    slots.assign(items().begin(), items().end());
    slots.resize(2 * count);
    target = std::make_shared<Items>(std::move(slots), count);
  }
  target->slots[item_count_] = std::move(item);
  return {Container::Sequence, std::move(target), count};
}

std::string describe(const RuntimeValue& value) {
  if (value.is_tensor()) return describe(value.tensor());
  const std::span<const RuntimeValue> items = value.items();
  if (value.is(Container::Sequence)) return fmt::format("a sequence of {}", items.size());
  if (value.is(Container::Map)) return fmt::format("a map of {}", items[0].tensor().size());
  return items.empty() ? "an empty optional" : "an optional holding " + describe(items[0]);
}

}  // namespace onnxc::inline base
