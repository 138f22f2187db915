// Records when each step ran, and which thread did which part of it. Private to the runtime.
#pragma once

#include <chrono>
#include <vector>

#include "runtime/exec/program.h"

namespace onnxc::runtime {

class Trace {
 public:
  explicit Trace(int threads) : parts_(threads) {}

  double now() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

  double begin_step(const plan::Step& step) {
    current_ = &step;
    return now();
  }
  // Both end now. A part belongs to the step that began last, and each thread may add its own.
  void add_step(const plan::Step& step, double begin) {
    steps_.add({&step, TraceEvent::kWholeStep, begin, now()});
  }
  void add_part(int thread, double begin) { parts_[thread].add({current_, thread, begin, now()}); }

  std::vector<TraceEvent> events() const {
    std::vector<TraceEvent> all = steps_.events;
    for (const Track& track : parts_)
      all.insert(all.end(), track.events.begin(), track.events.end());
    return all;
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct alignas(128) Track {
    static constexpr size_t kMaxEvents = 100'000;  // A loop may make any number.
    static constexpr size_t kUsualEvents = 8192;

    // Growing into fresh pages would show in the trace.
    Track() : events(kUsualEvents) { events.clear(); }

    void add(const TraceEvent& event) {
      if (events.size() < kMaxEvents) events.push_back(event);
    }

    std::vector<TraceEvent> events;
  };

  Track steps_;
  std::vector<Track> parts_;
  Clock::time_point start_ = Clock::now();
  const plan::Step* current_ = nullptr;
};

}  // namespace onnxc::runtime
