// Runs long work with the GIL released, in such a way that Ctrl-C or a flag still stops it.
#pragma once

#include <unistd.h>

#include <atomic>
#include <exception>
#include <optional>

#include "api/session/session.h"
#include "base/support/interruption.h"
#include "texts.h"

namespace onnxc::python {

struct StopFlag {
  std::atomic<bool> set = false;
};

// Python's own handler only notes a signal. Now and then, this lets Python act on it, and reads
// the attribute `terminate` of `options`, if there are any.
class SignalWatch final : public CancellationToken {
 public:
  explicit SignalWatch(nb::handle options) : options_(options), state_(PyEval_SaveThread()) {}

  // Takes the GIL again, and throws what a signal's handler has raised.
  void finish() {
    take_gil();
    if (raised_) throw nb::python_error();
  }

 private:
  static constexpr double kSecondsBetweenLooks = 0.05;

  void poll() override {
    if (!raised_ && !is_done_ && coarse_seconds() >= next_look_) {
      next_look_ = coarse_seconds() + kSecondsBetweenLooks;
      is_done_ = !options_.is_valid() && ::gettid() != ::getpid();  // No other runs the handlers.
      if (is_done_) return;
      take_gil();
      raised_ = PyErr_CheckSignals() != 0;
      if (!raised_ && options_.is_valid()) is_done_ = terminated_ = says_terminate(options_);
      state_ = PyEval_SaveThread();
    }
    if (raised_) throw Interrupted(Kind::Cancelled, "a signal's handler raised an exception");
    if (terminated_) throw Interrupted(Kind::Cancelled, "the caller cancelled the run");
  }

  static bool says_terminate(nb::handle options) noexcept {
    return nb::getattr(options, "terminate", nb::none()).is(Py_True);
  }

  // Once Python is shutting down, it ends a daemon thread here by unwinding it, which would abort
  // the process in the first frame that may not throw.
  void take_gil() {
    try {
      PyEval_RestoreThread(state_);
    } catch (...) {
      while (true) ::pause();
    }
  }

  nb::handle options_;
  PyThreadState* state_;
  double next_look_ = coarse_seconds() + kSecondsBetweenLooks;
  bool is_done_ = false;  // With looking.
  bool terminated_ = false;
  bool raised_ = false;
};

// `stop` is None, a StopFlag, or ONNX Runtime's own RunOptions.
template <class Work>
void without_gil(const Work& work, nb::handle stop = nb::none()) {
  const StopFlag* flag = nullptr;
  const bool is_polled = !stop.is_none() && !nb::try_cast(stop, flag);
  std::exception_ptr failure;
  SignalWatch watch(is_polled ? stop : nb::handle());
  try {
    std::optional<api::Cancellation> cancellation;
    if (flag != nullptr) cancellation.emplace(flag->set).check();
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  watch.finish();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace onnxc::python
