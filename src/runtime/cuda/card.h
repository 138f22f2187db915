// A card's primary context, and the owners of what is made in it. Private to the runtime.
//
// That context is the one that the CUDA runtime uses, so memory and streams pass to and from
// PyTorch. Unless they say otherwise, the runtime's functions need it to be Current; destructors
// never do.
#pragma once

#include <memory>

#include "runtime/cuda/driver.h"

namespace onnxc::runtime::cuda {

struct Card {
  // It lasts as long as the process: to make a context again takes a large part of a second.
  static const Card& get(int number);

  // For destructors: calls `work` in the context whatever fails, but not in a forked child.
  template <class Work>
  void quietly(const Work& work) const noexcept {
    if (is_forked()) return;
    const bool pushed = driver.push_context.attempt(context) == api::Result::Success;
    work();
    api::Context* popped = nullptr;
    if (pushed) driver.pop_context.attempt(&popped);
  }

  const Driver& driver;
  int number;
  CardDescription description;
  api::Context* context;
};

// Makes the card's context this thread's, and then puts back the one before.
class Current {
 public:
  explicit Current(const Card& card) : card_(card) { driver().push_context(card.context); }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() {
    api::Context* popped = nullptr;
    if (!is_forked()) card_.driver.pop_context.attempt(&popped);
  }

 private:
  const Card& card_;
};

template <class T>
struct Destroyer {
  void operator()(T* handle) const {
    card->quietly([&] { destroy->attempt(handle); });
  }

  const Card* card = nullptr;
  const DriverFunction<T*>* destroy = nullptr;
};

template <class T>
using Owned = std::unique_ptr<T, Destroyer<T>>;

// Calls `create` for a handle, which `destroy` will take.
template <class T, class Create, class... Arguments>
Owned<T> make_owned(const Card& card, const DriverFunction<T*>& destroy, const Create& create,
                    Arguments... arguments) {
  T* handle = nullptr;
  create(&handle, arguments...);
  return Owned<T>(handle, {&card, &destroy});
}

Owned<api::Event> make_event(const Card& card, unsigned flags = api::kEventDisableTiming);

// Returns once the event has happened. A CancellationToken on this thread can end the wait.
void wait_for(const Card& card, api::Event* event);

}  // namespace onnxc::runtime::cuda
