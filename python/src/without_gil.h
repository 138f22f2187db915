// Runs long work with the GIL released, in such a way that Ctrl-C still stops it.
#pragma once

#include <unistd.h>

#include <exception>

#include "support/interruption.h"
#include "texts.h"

namespace onnxc::python {

// Python's own handler only notes a signal. Now and then, this lets Python act on it.
class SignalWatch final : public Watch {
 public:
  SignalWatch() : state_(PyEval_SaveThread()) {}

  // Takes the GIL again, and throws what a signal's handler has raised.
  void finish() {
    take_gil();
    if (raised_) throw nb::python_error();
  }

 private:
  static constexpr double kSecondsBetweenLooks = 0.05;

  void look() override {
    if (!raised_ && !is_off_main_thread_ && coarse_seconds() >= next_look_) {
      next_look_ = coarse_seconds() + kSecondsBetweenLooks;
      is_off_main_thread_ = ::gettid() != ::getpid();  // No other runs Python's handlers.
      if (is_off_main_thread_) return;
      take_gil();
      raised_ = PyErr_CheckSignals() != 0;
      state_ = PyEval_SaveThread();
    }
    if (raised_) throw Interrupted(Kind::Cancelled, "a signal's handler raised an exception");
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

  PyThreadState* state_;
  double next_look_ = coarse_seconds() + kSecondsBetweenLooks;
  bool is_off_main_thread_ = false;
  bool raised_ = false;
};

template <class Work>
void without_gil(const Work& work) {
  std::exception_ptr failure;
  SignalWatch watch;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  watch.finish();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace onnxc::python
