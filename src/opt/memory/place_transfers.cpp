#include "opt/memory/place_transfers.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/format/steps.h"

namespace onnxc::opt {
namespace {

using plan::BufferId;
using plan::kNone;
using Place = plan::Buffer::Place;

// A set of them.
using Sides = uint8_t;
constexpr Sides kHost = 1;
constexpr Sides kDevice = 2;

// Where the value of each buffer may be in a run, and where steps want it.
class Whereabouts {
 public:
  explicit Whereabouts(const plan::Plan& plan)
      : may_be(plan.buffers.size()),
        wanted(plan.buffers.size()),
        is_taken_whole(plan.buffers.size()),
        plan_(plan) {
    const plan::Region& root = plan.regions.front();
    for (size_t i = 0; i < root.inputs.size(); ++i) {
      const bool is_container = i < plan.inputs.size() && !plan.inputs[i].containers.empty();
      const bool is_text = plan.buffers[root.inputs[i]].dtype == DType::String;
      may_be[root.inputs[i]] = is_container || is_text ? kHost : kHost | kDevice;
    }
    for (const plan::Port& port : plan.inputs)
      if (port.optional) is_taken_whole[port.default_value.buffer] = true;
    for (const plan::Region& region : plan.regions) {
      for (const plan::Step& step : region.steps) note(step);
      for (const plan::Operand& result : region.results) is_taken_whole[result.buffer] = true;
    }
    for (size_t id = 0; id < may_be.size(); ++id)
      if (plan.buffers[id].place != Place::Heap && may_be[id] == 0)
        may_be[id] = plan.buffers[id].place == Place::Arena ? kDevice : kHost;
    for (bool changed = true; changed;) {
      changed = false;
      for (const Handing& handing : handed_) {
        const Sides sides = may_be[handing.to] | arrives_on(handing);
        changed |= std::exchange(may_be[handing.to], sides) != sides;
      }
    }
  }

  std::vector<Sides> may_be;
  std::vector<Sides> wanted;
  std::vector<bool> is_taken_whole;

 private:
  struct Handing {
    BufferId from;
    BufferId to;
    bool is_offered;  // See Placer::offer.
  };

  Sides arrives_on(const Handing& handing) const {
    if (!handing.is_offered || wanted[handing.to] != kDevice) return may_be[handing.from];
    return kDevice |
           (plan_.buffers[handing.from].place == Place::Weights ? 0 : may_be[handing.from]);
  }

  void note(const plan::Step& step) {
    for (const BufferId id : plan::operands_of(step)) is_taken_whole[id] = true;
    if (const auto* branch = std::get_if<plan::Branch>(&step.action)) return note(*branch);
    if (const auto* loop = std::get_if<plan::Loop>(&step.action)) return note(*loop);
    if (const auto* write = std::get_if<plan::WriteDims>(&step.action)) {
      may_be[write->buffer] = kHost;
      return;
    }
    const auto* bind = std::get_if<plan::BindSymbol>(&step.action);
    if (bind != nullptr && bind->axis != kNone) return;
    for (const BufferId id : plan::addressed_by(step)) wanted[id] |= kDevice;
    for (const BufferId id : plan::operands_of(step)) wanted[id] |= kHost;
    for (const BufferId id : plan::results_of(step))
      if (id != kNone) may_be[id] = kHost;
  }

  void note(const plan::Branch& branch) {
    wanted[branch.condition.buffer] |= kHost;
    for (const plan::RegionId id : {branch.then_region, branch.else_region}) {
      const std::vector<plan::Operand>& results = plan_.regions[id].results;
      for (size_t i = 0; i < results.size(); ++i) hand(results[i].buffer, branch.results[i]);
    }
  }

  void note(const plan::Loop& loop) {
    const plan::Region& body = plan_.regions[loop.body];
    wanted[loop.max_iterations.buffer] |= kHost;
    wanted[loop.condition.buffer] |= kHost;
    if (!body.results.empty()) wanted[body.results.front().buffer] |= kHost;
    may_be[body.inputs.front()] = kHost;
    for (size_t i = 0; i < loop.results.size(); ++i) {
      const BufferId next = body.results.empty() ? kNone : body.results[1 + i].buffer;
      if (i < loop.carried.size()) {
        hand(loop.carried[i].buffer, body.inputs[1 + i]);
        hand(next, body.inputs[1 + i]);
      } else if (next == kNone && loop.results[i] != kNone) {
        may_be[loop.results[i]] = kHost;  // The body always fails, so the stack is empty.
      }
      hand(i < loop.carried.size() ? body.inputs[1 + i] : next, loop.results[i],
           /*is_offered=*/false);
    }
  }

  void hand(BufferId from, BufferId to, bool is_offered = true) {
    if (from != kNone && to != kNone) handed_.push_back({from, to, is_offered});
  }

  const plan::Plan& plan_;
  std::vector<Handing> handed_;
};

class Placer {
 public:
  Placer(plan::Plan& plan, std::span<const BufferId> overwritten)
      : plan_(plan),
        where_(plan),
        overwritten_(overwritten),
        origins_(plan.buffers.size()),
        added_(plan.regions.size()) {}

  void run(std::span<runtime::ValuePlace> places) {
    for (size_t id = 0; id < origins_.size(); ++id) {
      plan::Buffer& buffer = plan_.buffers[id];
      buffer.on_device = where_.may_be[id] == kDevice;
      if (buffer.place == Place::Arena && !buffer.on_device) buffer.place = Place::Heap;
    }
    place_region(0, /*is_loop_body=*/false, {});
    for (size_t i = 0; i < plan_.inputs.size(); ++i) {
      if (plan_.inputs[i].optional)
        offer(plan_.inputs[i].default_value, plan_.regions.front().inputs[i]);
    }
    for (runtime::ValuePlace& place : places) {
      const auto& added = added_[place.region];
      place.step += std::distance(added.begin(), added.upper_bound(place.step));
      place.address.buffer = successor(place.address.buffer);
    }
    for (size_t id = 0; id < added_.size(); ++id) insert_added(plan_.regions[id], added_[id]);
  }

 private:
  using Added = std::multimap<size_t, plan::Step>;  // By the step that each comes before.

  struct Origin {
    size_t depth = 0;  // Of the region that makes it.
    bool is_input = false;
    std::string_view what;  // Empty until it is made.
  };

  struct Scope {
    plan::RegionId region;
    bool is_loop_body;
    size_t step = 0;
    size_t size_steps = 0;  // Those with which it opens that only bind and guard sizes.
    std::map<std::pair<BufferId, Sides>, BufferId> copies;
  };

  // `receivers` are the buffers that get its results. A loop body's first is its condition's.
  void place_region(plan::RegionId id, bool is_loop_body, std::span<const BufferId> receivers) {
    plan::Region& region = plan_.regions[id];
    scopes_.push_back({id, is_loop_body});
    for (const BufferId input : region.inputs) {
      const bool counts = is_loop_body && input == region.inputs.front();
      origins_[input] = {scopes_.size() - 1, true,
                         counts         ? "a loop's counter"
                         : is_loop_body ? "a value that a loop carries"
                                        : "an input"};
    }
    for (plan::Step& step : region.steps) {
      nodes_ = step.nodes;
      std::visit([this](auto& action) { place(action); }, step.action);
      Scope& scope = scopes_.back();
      const bool is_size_step = std::holds_alternative<plan::BindSymbol>(step.action) ||
                                std::holds_alternative<plan::CheckGuard>(step.action);
      if (scope.size_steps == scope.step++ && is_size_step) ++scope.size_steps;
    }
    nodes_.clear();
    for (size_t i = 0; i < region.results.size(); ++i) {
      plan::Operand& result = region.results[i];
      if (is_loop_body && i == 0) {
        bring(result.buffer, kHost, "a loop's condition");
      } else if (id == 0) {
        result.buffer = copy_of(successor(result.buffer), kHost);
      } else if (i < receivers.size()) {
        offer(result, receivers[i]);
      }
    }
    scopes_.pop_back();
  }

  void place(plan::CallKernel& call) {
    for (plan::Address& address : call.buffers) {
      make(address.buffer, "a kernel's result");
      bring(address.buffer, kDevice, "a kernel");
    }
  }

  void place(plan::CheckGuard& /*guard*/) {}
  void place(plan::WriteDims& write) { make(write.buffer, "a tensor of sizes"); }
  void place(plan::Transfer& /*transfer*/) { ONNXC_UNREACHABLE(); }

  void place(plan::Offload& /*subgraph*/) {
    throw Error(Kind::BadArgument, "a program for a GPU cannot offload to a back end");
  }

  void place(plan::BindSymbol& bind) {
    if (bind.axis == kNone) bring(bind.buffer, kHost, "a size");
  }

  void place(plan::Evaluate& evaluate) {
    for (plan::Operand& operand : evaluate.operands) bring(operand.buffer, kHost, "the evaluator");
    for (const BufferId id : evaluate.results) make(id, "the evaluator's result");
  }

  void place(plan::CallLibrary& call) {
    for (plan::Operand& operand : call.operands)
      bring(operand.buffer, kHost, "library kernel " + call.name);
    for (const BufferId id : call.results) make(id, "a library kernel's result");
  }

  void place(plan::Branch& branch) {
    bring(branch.condition.buffer, kHost, "a branch's condition");
    place_region(branch.then_region, /*is_loop_body=*/false, branch.results);
    place_region(branch.else_region, /*is_loop_body=*/false, branch.results);
    for (const BufferId id : branch.results) make(id, "a branch's result");
  }

  void place(plan::Loop& loop) {
    bring(loop.max_iterations.buffer, kHost, "a loop's count");
    bring(loop.condition.buffer, kHost, "a loop's condition");
    const std::vector<BufferId>& inputs = plan_.regions[loop.body].inputs;
    for (size_t i = 0; i < loop.carried.size(); ++i) offer(loop.carried[i], inputs[1 + i]);
    place_region(loop.body, /*is_loop_body=*/true, inputs);
    for (const BufferId id : loop.results) make(id, "a loop's result");
  }

  void make(BufferId id, std::string_view what) {
    if (id != kNone && origins_[id].what.empty()) origins_[id] = {scopes_.size() - 1, false, what};
  }

  BufferId add_buffer(plan::Buffer buffer, Origin origin) {
    where_.may_be.push_back(buffer.on_device ? kDevice : kHost);
    origins_.push_back(origin);
    plan_.buffers.push_back(std::move(buffer));
    return static_cast<BufferId>(plan_.buffers.size()) - 1;
  }

  // A constant that is wanted on both sides gets a second buffer over the same weights.
  BufferId weights_on_device(BufferId id) {
    const auto [entry, is_new] = weights_on_device_.try_emplace(id, id);
    if (is_new && where_.is_taken_whole[id]) entry->second = add_buffer(plan_.buffers[id], {});
    plan_.buffers[entry->second].on_device = true;
    return entry->second;
  }

  BufferId successor(BufferId id) const {
    const auto found = successors_.find(id);
    return found == successors_.end() ? id : found->second;
  }

  // The buffer itself if there is none yet.
  BufferId copy_of(BufferId id, Sides side) const {
    for (const Scope& scope : scopes_)
      if (const auto found = scope.copies.find({id, side}); found != scope.copies.end())
        return found->second;
    return id;
  }

  // Hands on a value from where its receiver wants it, if that costs no copy.
  void offer(plan::Operand& operand, BufferId receiver) {
    BufferId& id = operand.buffer = successor(operand.buffer);
    if (receiver == kNone || where_.wanted[receiver] != kDevice) return;
    id = plan_.buffers[id].place == Place::Weights ? weights_on_device(id) : copy_of(id, kDevice);
  }

  void bring(BufferId& id, Sides side, std::string_view user) {
    id = successor(id);
    if (plan_.buffers[id].place == Place::Weights) {
      if (side == kDevice) id = weights_on_device(id);
      return;
    }
    const bool is_there =
        side == kDevice ? plan_.buffers[id].on_device : (where_.may_be[id] & kDevice) == 0;
    if (is_there) return;
    const BufferId made = copy_of(id, side);
    id = made != id ? made : add_transfer(id, side, user);
  }

  BufferId add_transfer(BufferId from, Sides side, std::string_view user) {
    const Origin origin = origins_[from];
    const bool is_overwritten = side == kDevice && std::ranges::count(overwritten_, from) != 0;
    size_t depth = is_overwritten ? 0 : origin.depth;
    while (!is_overwritten && depth + 1 < scopes_.size() && !scopes_[depth + 1].is_loop_body)
      ++depth;
    Scope& scope = scopes_[depth];
    const bool goes_first = side == kDevice && (origin.is_input || depth > origin.depth);

    const BufferId to = add_buffer(
        {.place = Place::Heap, .dtype = plan_.buffers[from].dtype, .on_device = side == kDevice},
        {depth, false, "a kernel's result"});
    const std::string reason = std::string(origin.what) + ", for " + std::string(user);
    added_[scope.region].emplace(goes_first ? scope.size_steps : scope.step,
                                 plan::Step{plan::Transfer{from, to, reason}, nodes_});
    (is_overwritten ? successors_[from] : scope.copies[{from, side}]) = to;
    return to;
  }

  static void insert_added(plan::Region& region, Added& added) {
    std::vector<plan::Step> steps;
    auto next = added.begin();
    for (size_t i = 0; i <= region.steps.size(); ++i) {
      for (; next != added.end() && next->first == i; ++next)
        steps.push_back(std::move(next->second));
      if (i < region.steps.size()) steps.push_back(std::move(region.steps[i]));
    }
    region.steps = std::move(steps);
  }

  plan::Plan& plan_;
  Whereabouts where_;
  std::span<const BufferId> overwritten_;
  std::vector<Origin> origins_;      // By buffer.
  std::vector<Added> added_;         // By region.
  std::vector<Scope> scopes_;        // The open regions, outermost first.
  std::vector<plan::NodeId> nodes_;  // Of the present step.
  std::map<BufferId, BufferId> weights_on_device_;
  std::map<BufferId, BufferId> successors_;  // Of overwritten inputs.
};

}  // namespace

void place_transfers(plan::Plan& plan, std::span<const plan::BufferId> overwritten,
                     std::span<runtime::ValuePlace> places) {
  Placer(plan, overwritten).run(places);
}

}  // namespace onnxc::opt
