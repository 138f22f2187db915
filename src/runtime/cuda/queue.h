// One caller's work for a card, in order, on a stream of its own. Private to the runtime.
//
// Launches are held back until something must wait or a batch is full, so that a run, or many
// iterations of a loop, reach the driver as one graph.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "runtime/cuda/graph_cache.h"
#include "runtime/cuda/memory.h"
#include "runtime/cuda/staging.h"
#include "runtime/format/gpu_abi.h"

namespace onnxc::runtime::cuda {

class Queue {
 public:
  // A kernel of a plan, as gpu_abi.h has it.
  struct Call {
    const Kernel& kernel;
    int64_t blocks;
    std::span<const int64_t> arguments;  // All but those of GpuParameter.
    int64_t step = 0;
    int64_t operations = 0;
    bool may_trap = false;
  };

  explicit Queue(const Card& card);
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  const Card& card() const { return card_; }
  Stream stream() const { return stream_.handle; }
  MemoryPool& memory() { return memory_; }

  // ---- A run. All else is for the time between `begin` and `end` or `abandon`.

  // If it `uses_callers_memory`, it comes after the work that is on the caller's stream.
  void begin(Stream callers, bool uses_callers_memory);
  void end() { memory_.end_run(); }  // After `wait` or `hand_over`.
  // After a failure: drops what is held back, and waits for the rest. It needs no context.
  void abandon() noexcept;

  // ---- Work

  void launch(const Call& call);
  void upload(std::byte* to, const std::byte* from, int64_t bytes);    // It reads `from` at once.
  void download(std::byte* to, const std::byte* from, int64_t bytes);  // Whole after `wait`.
  void copy(std::byte* to, const std::byte* from, int64_t bytes);      // Within the card.

  // ---- Waiting

  // Waits for all work. Gives the first bad index, if there was one; the run must then be
  // abandoned.
  [[nodiscard]] std::optional<GpuTrap> wait();
  bool must_wait() const { return may_have_trapped_ || is_downloading_; }
  // In place of waiting, makes the caller's stream wait. The event marks the end of the work.
  std::shared_ptr<api::Event> hand_over(Stream callers);

  // The card's own time for the work between these two, known after `wait`.
  void start_clock();
  void stop_clock();
  double clocked_seconds() const;

 private:
  struct OwnStream {
    explicit OwnStream(const Card& card);
    OwnStream(const OwnStream&) = delete;
    OwnStream& operator=(const OwnStream&) = delete;
    ~OwnStream();

    const Card& card;
    Stream handle{};
  };

  void add(const Kernel& kernel, int64_t blocks, std::span<const int64_t> arguments,
           std::span<const int64_t> more_arguments = {});
  void submit();
  void submit_if_full();
  api::Event* record(Owned<api::Event>& event, Stream stream,
                     unsigned flags = api::kEventDisableTiming);
  const CopyKernels& copiers();

  const Card& card_;
  OwnStream stream_;
  Memory scratch_;
  MemoryPool memory_;
  Staging staging_;
  GraphCache graphs_;
  const CopyKernels* copiers_ = nullptr;
  Batch batch_;
  int64_t batch_operations_ = 0;
  bool is_scratch_clear_ = false;
  bool may_have_trapped_ = false;
  bool is_downloading_ = false;
  bool must_follow_caller_ = false;
  GpuTrap trap_{};
  Owned<api::Event> marker_;                       // For whatever is waited for at once.
  std::array<Owned<api::Event>, 2> full_batches_;  // The ends of the latest two, the older first.
  std::array<Owned<api::Event>, 2> clock_;
  std::shared_ptr<api::Event> handed_over_;
};

}  // namespace onnxc::runtime::cuda
