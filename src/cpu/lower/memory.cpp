#include "cpu/lower/memory.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "runtime/format/steps.h"

namespace onnxc::cpu {
namespace {

using plan::BufferId;
using Place = plan::Buffer::Place;

// Keeps the sum of any number of usual sizes far from overflow.
constexpr int64_t kLargestUsualBytes = int64_t{1} << 40;

// Lays out buffers as they come and go, each in the smallest gap that holds it.
class Arena {
 public:
  explicit Arena(plan::Plan& plan) : plan_(plan) {}

  // Linking a buffer to its two neighbours orders it against all that are live, through them.
  void add(BufferId id, int64_t bytes) {
    bytes = std::clamp<int64_t>(bytes, 1, kLargestUsualBytes);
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

class MemoryPlanner {
 public:
  MemoryPlanner(plan::Plan& plan, std::span<const BufferFacts> facts)
      : plan_(plan), facts_(facts) {}

  // Returns the buffers that the region uses of those around it.
  std::set<BufferId> plan_region(plan::RegionId id) {
    plan::Region& region = plan_.regions[id];
    const size_t end = region.steps.size();
    std::set<BufferId> outer;
    std::map<BufferId, std::pair<size_t, size_t>> lifetimes;
    const auto use = [&](BufferId buffer, size_t step) {
      if (buffer == plan::kNone || plan_.buffers[buffer].place == Place::Weights) return;
      if (facts_[buffer].region != id) {
        outer.insert(buffer);
      } else {
        lifetimes.try_emplace(buffer, step, step).first->second.second = step;
      }
    };
    for (size_t step = 0; step < end; ++step)
      for (const BufferId buffer : buffers_of(region.steps[step])) use(buffer, step);
    for (const plan::Operand& result : region.results) use(result.buffer, end);

    std::vector<std::vector<BufferId>> born(end + 1);
    std::vector<std::vector<BufferId>> dead(end + 1);
    for (const auto& [buffer, lifetime] : lifetimes) {
      if (facts_[buffer].written_by_steps) born[lifetime.first].push_back(buffer);
      dead[lifetime.second].push_back(buffer);
    }
    Arena arena(plan_);
    const auto in_arena = [&](BufferId buffer) {
      return plan_.buffers[buffer].place == Place::Arena;
    };
    for (size_t step = 0; step < end; ++step) {
      for (const BufferId buffer : born[step])
        in_arena(buffer) ? arena.add(buffer, facts_[buffer].usual_bytes)
                         : region.steps[step].allocates.push_back(buffer);
      for (const BufferId buffer : dead[step])
        in_arena(buffer) ? arena.remove(buffer) : region.steps[step].releases.push_back(buffer);
    }
    region.arena = arena.lowest_first();
    return outer;
  }

 private:
  // Plans the step's own regions on the way.
  std::vector<BufferId> buffers_of(const plan::Step& step) {
    const std::span<const BufferId> results = plan::results_of(step);
    std::vector<BufferId> used = plan::addressed_by(step);
    used.insert(used.end(), results.begin(), results.end());
    const auto read = [&](const auto& operands) {
      for (const auto& operand : operands) used.push_back(operand.buffer);
    };
    const auto run = [&](plan::RegionId region) {
      const std::set<BufferId> outer = plan_region(region);
      used.insert(used.end(), outer.begin(), outer.end());
    };
    if (const auto* bind = std::get_if<plan::BindSymbol>(&step.action)) {
      used.push_back(bind->buffer);
    } else if (const auto* write = std::get_if<plan::WriteDims>(&step.action)) {
      used.push_back(write->buffer);
    } else if (const auto* evaluate = std::get_if<plan::Evaluate>(&step.action)) {
      read(evaluate->operands);
    } else if (const auto* branch = std::get_if<plan::Branch>(&step.action)) {
      used.push_back(branch->condition.buffer);
      run(branch->then_region);
      run(branch->else_region);
    } else if (const auto* repeat = std::get_if<plan::Loop>(&step.action)) {
      used.insert(used.end(), {repeat->max_iterations.buffer, repeat->condition.buffer});
      read(repeat->carried);
      run(repeat->body);
    }
    return used;
  }

  plan::Plan& plan_;
  std::span<const BufferFacts> facts_;
};

}  // namespace

void plan_memory(plan::Plan& plan, std::span<const BufferFacts> facts) {
  MemoryPlanner(plan, facts).plan_region(0);
}

}  // namespace onnxc::cpu
