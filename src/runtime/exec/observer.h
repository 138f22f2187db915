// The one observer of a run's steps, and its clients: a profile, a timeline and the steps' results.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <span>
#include <vector>

#include "runtime/exec/program.h"

namespace onnxc::runtime {

class Buffers;
class ExpressionValues;

// Watches one run at a time. A run that has none reads no clock. On a GPU, a watched run waits for
// each step, and times its kernels by the card's own clock.
class StepObserver {
 public:
  using Clock = std::chrono::steady_clock;
  struct Ended {
    const plan::Step& step;
    size_t number;  // Steps are numbered through all regions, in order.
    Clock::time_point began;
    double seconds;
    const Buffers& buffers;  // Its results are still there.
    const ExpressionValues& values;
    bool is_skipped = false;  // A launch with no blocks, as an alternative that is not taken.
  };

  virtual ~StepObserver() = default;
  // A branch or a loop ends after the steps that it ran, and its time includes their observation.
  virtual void step_began(const plan::Step& /*step*/) {}
  virtual void step_ended(const Ended& ended) = 0;
  // Around each piece of a kernel that threads share, on the thread that runs the piece.
  virtual void tasks_began(int /*thread*/) {}
  virtual void tasks_ended(int /*thread*/) {}
};

// What one step cost over the profiled runs. Branches and loops count through their own steps.
struct StepProfile {
  const plan::Step* step = nullptr;
  int64_t calls = 0;
  double seconds = 0;
  double fastest_call_seconds = 0;
  double operations = 0;
  double bytes_moved = 0;
};

class Profiler final : public StepObserver {
 public:
  void step_ended(const Ended& ended) override;
  std::vector<StepProfile> steps() const;  // Those that ran, in the plan's order.

 private:
  std::vector<StepProfile> steps_;  // By number.
};

// A step, or the part of a kernel's tasks that one thread of the pool took at once.
struct TraceEvent {
  static constexpr int kWholeStep = -1;

  const plan::Step* step = nullptr;
  int thread = kWholeStep;
  double begin_seconds = 0;  // Since the timeline was made.
  double end_seconds = 0;
};

// Records when each step ran, and which of the pool's `threads` did which part, up to a limit.
class Timeline final : public StepObserver {
 public:
  explicit Timeline(int threads) : tracks_(1 + threads) {}
  void step_began(const plan::Step& step) override { current_ = &step; }
  void step_ended(const Ended& ended) override;
  void tasks_began(int thread) override { track(thread).began = seconds_at(Clock::now()); }
  void tasks_ended(int thread) override;
  std::vector<TraceEvent> events() const;

 private:
  struct alignas(128) Track {
    // Growing into fresh pages would show in the trace.
    Track() : events(8192) { events.clear(); }
    std::vector<TraceEvent> events;
    double began = 0;
  };

  Track& track(int thread) { return tracks_[thread - TraceEvent::kWholeStep]; }
  double seconds_at(Clock::time_point time) const;
  void add(const TraceEvent& event);

  std::vector<Track> tracks_;
  Clock::time_point start_ = Clock::now();
  const plan::Step* current_ = nullptr;
};

struct StepResult {
  int32_t id = plan::kNone;  // The value's, as in its ValuePlace, if a kernel made it.
  RuntimeValue value;        // A kernel's is a row-major copy.
};

// Shows what each step has computed: of a kernel, only the results that `places` list.
class ResultObserver final : public StepObserver {
 public:
  using Show = std::function<void(const plan::Step&, double seconds, std::span<const StepResult>)>;
  ResultObserver(const plan::Plan& plan, std::span<const ValuePlace> places, Show show);
  void step_ended(const Ended& ended) override;

 private:
  std::map<const plan::Step*, std::vector<ValuePlace>> places_;
  Show show_;
};

}  // namespace onnxc::runtime
