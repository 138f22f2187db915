#include "base/tensor/datum.h"

#include <fmt/core.h>

#include <atomic>

#include "base/support/diagnostic.h"
#include "base/support/memory.h"

namespace onnxc {

// `slots` never moves. Whoever raises `claimed` fills that slot, which no other Datum can see yet.
struct Datum::Items {
  Items(std::vector<Datum> slots, size_t claimed) : slots(std::move(slots)), claimed(claimed) {}

  std::vector<Datum> slots;
  std::atomic<size_t> claimed;
};

Datum::Datum(Container container, std::shared_ptr<Items> items, size_t item_count)
    : container_(container), items_(std::move(items)), item_count_(item_count) {}

Datum Datum::holding(Container container, std::vector<Datum> items) {
  const size_t count = items.size();
  return {container, std::make_shared<Items>(std::move(items), count), count};
}

Datum Datum::sequence(std::vector<Datum> items) {
  return holding(Container::Sequence, std::move(items));
}

Datum Datum::none() { return holding(Container::Optional, {}); }

Datum Datum::some(Datum item) { return holding(Container::Optional, {std::move(item)}); }

Datum Datum::map(Tensor keys, Tensor values) {
  ONNXC_CHECK(keys.rank() == 1 && keys.extents() == values.extents());
  return holding(Container::Map, {std::move(keys), std::move(values)});
}

const Tensor& Datum::tensor() const {
  ONNXC_CHECK(is_tensor());
  return tensor_;
}

std::span<const Datum> Datum::items() const {
  ONNXC_CHECK(!is_tensor());
  return {items_->slots.data(), item_count_};
}

Datum Datum::appended(Datum item) const {
  ONNXC_CHECK(is(Container::Sequence));
  const size_t count = item_count_ + 1;
  std::shared_ptr<Items> target = items_;
  size_t expected = item_count_;
  if (count > target->slots.size() || !target->claimed.compare_exchange_strong(expected, count)) {
    std::vector<Datum> slots;
    reserve_checked(slots, 2 * static_cast<int64_t>(count));
    slots.assign(items().begin(), items().end());
    slots.resize(2 * count);
    target = std::make_shared<Items>(std::move(slots), count);
  }
  target->slots[item_count_] = std::move(item);
  return {Container::Sequence, std::move(target), count};
}

std::string describe(const Datum& datum) {
  if (datum.is_tensor()) return describe(datum.tensor());
  const std::span<const Datum> items = datum.items();
  if (datum.is(Container::Sequence)) return fmt::format("a sequence of {}", items.size());
  if (datum.is(Container::Map)) return fmt::format("a map of {}", items[0].tensor().size());
  return items.empty() ? "an empty optional" : "an optional holding " + describe(items[0]);
}

}  // namespace onnxc
