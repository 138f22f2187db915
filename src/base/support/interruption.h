// Lets a caller stop long work. The work calls `check_interruption` between its small parts.
#pragma once

#include <exception>
#include <string>
#include <utility>

#include "base/support/diagnostic.h"

namespace onnxc::inline base {

// Not an Error, so that it passes whatever collects or forgives the errors of a model.
class Interrupted : public std::exception {
 public:
  Interrupted(Kind kind, std::string message) : diagnostic_{kind, std::move(message)} {}

  const Diagnostic& diagnostic() const { return diagnostic_; }
  const char* what() const noexcept override { return diagnostic_.message.c_str(); }

 private:
  Diagnostic diagnostic_;
};

// While it lives, it can cancel the work of the thread that made it. Tokens nest.
class CancellationToken {
 public:
  CancellationToken();
  CancellationToken(const CancellationToken&) = delete;
  CancellationToken& operator=(const CancellationToken&) = delete;
  virtual ~CancellationToken();

  static CancellationToken* innermost();  // Null if there is none.

  void check() {
    for (CancellationToken* token = this; token != nullptr; token = token->outer_) token->poll();
  }

 protected:
  // Throws Interrupted to stop the work. It may be called every few nanoseconds.
  virtual void poll() = 0;

 private:
  CancellationToken* outer_;
};

inline void check_interruption() {
  if (CancellationToken* token = CancellationToken::innermost()) token->check();
}

// Seconds since some moment, to a few milliseconds. Reading it costs a few nanoseconds.
double coarse_seconds();

Interrupted time_is_up(double seconds);

// Stops the work once it has taken `seconds`. 0 sets no limit.
class Deadline final : public CancellationToken {
 public:
  explicit Deadline(double seconds)
      : seconds_(seconds), end_(seconds > 0 ? coarse_seconds() + seconds : 0) {}

 private:
  void poll() override;

  double seconds_;
  double end_;
};

}  // namespace onnxc::inline base
