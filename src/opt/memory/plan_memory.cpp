#include "opt/memory/plan_memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "base/support/checked.h"
#include "runtime/exec/expressions.h"
#include "runtime/format/steps.h"

namespace onnxc::opt {
namespace {

using plan::BufferId;
using plan::kNone;
using Place = plan::Buffer::Place;

// Keeps the sum of any number of hinted sizes far from overflow.
constexpr int64_t kLargestHintedBytes = int64_t{1} << 40;

// A buffer belongs to the innermost region that has all of its uses. It lives from the first step
// of that region that uses it to the last, where a branch or a loop uses all that its regions do.
class Liveness {
 public:
  struct Region {
    // By step, and one more for the region's results.
    std::vector<std::vector<BufferId>> born;
    std::vector<std::vector<BufferId>> dead;
    // The steps with which it opens that only bind and guard sizes or transfer values, and the
    // newest symbol by then.
    int32_t size_steps = 0;
    int32_t newest_symbol = kNone;
  };

  explicit Liveness(const plan::Plan& plan)
      : regions(plan.regions.size()),
        plan_(plan),
        ranges_(plan.buffers.size()),
        positions_(plan.regions.size()) {
    walk(0, kNone);
    for (BufferId id = 0; id < std::ssize(ranges_); ++id) {
      const auto [region, first, last] = ranges_[id];
      if (region == kNone || plan.buffers[id].place == Place::Weights) continue;
      if (plan.buffers[id].elements != kNone) regions[region].born[first].push_back(id);
      regions[region].dead[last].push_back(id);
    }
  }

  std::vector<Region> regions;  // Inputs and results of steps bring their memory, and are not born.
  std::vector<BufferId> taken_whole;

 private:
  struct Range {
    plan::RegionId region = kNone;
    size_t first = 0;
    size_t last = 0;
  };
  struct Position {
    plan::RegionId parent = kNone;
    size_t parents_step = 0;
    size_t step = 0;
    bool is_open = false;
  };

  void walk(plan::RegionId id, plan::RegionId parent) {
    const plan::Region& region = plan_.regions[id];
    const size_t end = region.steps.size();
    Region& found = regions[id];
    found = {.newest_symbol = newest_symbol_};
    found.born = found.dead = std::vector<std::vector<BufferId>>(end + 1);
    Position& at =
        positions_[id] = {parent, parent == kNone ? 0 : positions_[parent].step, 0, true};
    for (const BufferId input : region.inputs)
      if (input != kNone) ranges_[input] = {id, 0, end};
    for (; at.step < end; ++at.step) {
      const plan::Step& step = region.steps[at.step];
      for (const BufferId buffer : plan::addressed_by(step)) use(buffer, id, false);
      for (const BufferId buffer : plan::operands_of(step)) use(buffer, id, true);
      for (const BufferId buffer : plan::results_of(step)) use(buffer, id, true);
      for (const plan::RegionId inner : plan::regions_of(step)) walk(inner, id);
      const auto* bind = std::get_if<plan::BindSymbol>(&step.action);
      if (bind != nullptr) newest_symbol_ = std::max(newest_symbol_, bind->symbol);
      if (std::cmp_equal(found.size_steps, at.step) &&
          (bind != nullptr || std::holds_alternative<plan::CheckGuard>(step.action) ||
           std::holds_alternative<plan::Transfer>(step.action))) {
        ++found.size_steps;
        found.newest_symbol = newest_symbol_;
      }
    }
    for (const plan::Operand& result : region.results) use(result.buffer, id, true);
    at.is_open = false;
  }

  void use(BufferId buffer, plan::RegionId region, bool whole) {
    if (buffer == kNone) return;
    if (whole) taken_whole.push_back(buffer);
    Range& range = ranges_[buffer];
    if (range.region == kNone) range = {region, positions_[region].step};
    while (!positions_[range.region].is_open)
      range = {positions_[range.region].parent, positions_[range.region].parents_step};
    range.last = positions_[range.region].step;
  }

  const plan::Plan& plan_;
  std::vector<Range> ranges_;        // By buffer.
  std::vector<Position> positions_;  // By region.
  int32_t newest_symbol_ = kNone;
};

// Lays out buffers as they come and go, each in the smallest gap that holds it.
class Arena {
 public:
  explicit Arena(plan::Plan& plan) : plan_(plan) {}

  // Linking a buffer to its two neighbours orders it against all that are live, through them.
  void add(BufferId id, int64_t bytes) {
    bytes = std::clamp<int64_t>(bytes, 1, kLargestHintedBytes);
    const auto gap = gaps_.lower_bound({bytes, 0});
    const int64_t offset = gap == gaps_.end() ? end_of_lower(live_.end()) : gap->second;
    const auto upper = live_.lower_bound(offset);
    if (upper != live_.begin()) plan_.buffers[id].above.push_back(std::prev(upper)->second.id);
    if (upper != live_.end()) plan_.buffers[upper->second.id].above.push_back(id);
    gaps_.erase(gap_below(upper));
    live_.emplace(offset, Block{id, bytes});
    gaps_.insert(gap_below(upper));
    offsets_[id] = offset;
  }

  void remove(BufferId id) {
    const auto block = live_.find(offsets_.at(id));
    gaps_.erase(gap_below(block));
    gaps_.erase(gap_below(std::next(block)));
    gaps_.insert(gap_below(live_.erase(block)));
  }

  std::vector<BufferId> lowest_first() const {
    std::vector<BufferId> ids;
    for (const auto& [id, offset] : offsets_) ids.push_back(id);
    std::sort(ids.begin(), ids.end(), [&](BufferId a, BufferId b) {
      return std::pair(offsets_.at(a), a) < std::pair(offsets_.at(b), b);
    });
    return ids;
  }

 private:
  struct Block {
    BufferId id;
    int64_t bytes;
  };
  using Blocks = std::map<int64_t, Block>;
  using Gap = std::pair<int64_t, int64_t>;  // Bytes and offset. One of no bytes holds nothing.

  int64_t end_of_lower(Blocks::const_iterator block) const {
    return block == live_.begin() ? 0 : std::prev(block)->first + std::prev(block)->second.bytes;
  }
  Gap gap_below(Blocks::const_iterator block) const {
    const int64_t start = end_of_lower(block);
    return {block == live_.end() ? 0 : block->first - start, start};
  }

  plan::Plan& plan_;
  Blocks live_;
  std::set<Gap> gaps_;
  std::map<BufferId, int64_t> offsets_;
};

void require(bool holds, BufferId buffer, std::string_view problem) {
  if (!holds) throw InternalError(fmt::format("memory plan: b{} {}", buffer, problem));
}

// Whether `upper` starts after the end of `lower`, whatever their sizes.
bool lies_above(const plan::Plan& plan, BufferId upper, BufferId lower) {
  std::set<BufferId> seen;
  for (std::vector<BufferId> work = {upper}; !work.empty();) {
    const std::vector<BufferId>& below = plan.buffers[work.back()].above;
    work.pop_back();
    if (std::binary_search(below.begin(), below.end(), lower)) return true;  // Often in order.
    for (const BufferId id : below)
      if (seen.insert(id).second) work.push_back(id);
  }
  return seen.contains(lower);
}

void verify_region(const plan::Plan& plan, const plan::Region& region,
                   const Liveness::Region& life) {
  std::map<BufferId, size_t> heights;  // An arena lists a buffer after all that it lies above.
  for (const BufferId id : region.arena) heights.emplace(id, heights.size());
  std::map<size_t, BufferId> live;  // By height. It is enough that neighbours do not overlap.
  std::set<BufferId> allocated;
  std::set<BufferId> dead;
  for (size_t step = 0; step < region.steps.size(); ++step) {
    allocated.insert(region.steps[step].allocates.begin(), region.steps[step].allocates.end());
    for (const BufferId id : life.born[step]) {
      const bool in_arena = heights.contains(id) && std::cmp_greater_equal(step, region.arena_step);
      require(in_arena || allocated.contains(id), id, "is used before it has memory");
      if (!in_arena) continue;
      const auto require_apart = [&](BufferId upper, BufferId lower) {
        require(lies_above(plan, upper, lower), upper, fmt::format("may overlap b{}", lower));
      };
      const auto at = live.emplace(heights[id], id).first;
      if (at != live.begin()) require_apart(id, std::prev(at)->second);
      if (std::next(at) != live.end()) require_apart(std::next(at)->second, id);
    }
    for (const BufferId id : life.dead[step])
      if (dead.insert(id); heights.contains(id)) live.erase(heights[id]);
    for (const BufferId id : region.steps[step].releases)
      require(dead.contains(id), id, "is released before its last use");
  }
  for (const BufferId id : life.born.back()) require(false, id, "is a result that no step writes");
}

}  // namespace

void plan_memory(plan::Plan& plan, std::span<const int64_t> symbol_hints) {
  ONNXC_CHECK(std::ssize(symbol_hints) == plan.symbol_count);
  const runtime::ExpressionSchedule schedule(plan);
  runtime::ExpressionValues hinted(schedule);
  for (int32_t symbol = 0; symbol < plan.symbol_count; ++symbol)
    hinted.bind(symbol, symbol_hints[symbol]);
  const Liveness liveness(plan);
  for (const BufferId id : liveness.taken_whole)
    if (plan.buffers[id].place == Place::Arena) plan.buffers[id].place = Place::Heap;
  for (size_t i = 0; i < plan.regions.size(); ++i) {
    plan::Region& region = plan.regions[i];
    const Liveness::Region& life = liveness.regions[i];
    Arena arena(plan);
    for (size_t step = 0; step < region.steps.size(); ++step) {
      for (const BufferId id : life.born[step]) {
        plan::Buffer& buffer = plan.buffers[id];
        if (schedule.newest_symbol(buffer.elements) > life.newest_symbol)
          buffer.place = Place::Heap;
        if (buffer.place == Place::Arena) {
          arena.add(id, saturating_multiply(hinted.saturated(buffer.elements),
                                            bit_width(buffer.dtype) / 8));
        } else {
          region.steps[step].allocates.push_back(id);
        }
      }

      for (const BufferId id : life.dead[step])
        plan.buffers[id].place == Place::Arena ? arena.remove(id)
                                               : region.steps[step].releases.push_back(id);
    }
    region.arena = arena.lowest_first();
    region.arena_step = life.size_steps;
  }
}

void verify_memory(const plan::Plan& plan) {
  const Liveness liveness(plan);
  for (size_t i = 0; i < plan.regions.size(); ++i)
    verify_region(plan, plan.regions[i], liveness.regions[i]);
}

}  // namespace onnxc::opt
