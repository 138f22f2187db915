#include "runtime/cuda/queue.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/support/checked.h"

namespace onnxc::runtime::cuda {
namespace {

// A run that is stopped must wait for what the driver has, which is at most three batches.
constexpr size_t kLaunchesInABatch = 1024;
constexpr int64_t kOperationsInABatch = int64_t{1} << 40;

// Beyond this, the driver's faster copy is worth the end of a graph.
constexpr int64_t kMostCopiedByKernel = int64_t{4} << 20;

int64_t as_argument(const std::byte* address) { return std::bit_cast<int64_t>(address); }

}  // namespace

Queue::OwnStream::OwnStream(const Card& card) : card(card) {
  card.driver.create_stream(&handle, api::kStreamNonBlocking);
}

Queue::OwnStream::~OwnStream() {
  card.quietly([&] { card.driver.destroy_stream.attempt(handle); });
}

Queue::Queue(const Card& card)
    : card_(card),
      stream_(card),
      scratch_(allocate_memory(card, sizeof(GpuScratch))),
      memory_(card, [this] { submit(); }),
      staging_(card, stream()),
      graphs_(card) {}

Queue::~Queue() {
  card_.quietly([&] { card_.driver.synchronize_stream.attempt(stream()); });
}

void Queue::begin(Stream callers, bool uses_callers_memory) {
  if (callers != Stream::Default) {
    int status = api::kNotCapturing;
    card_.driver.is_capturing(callers, &status);
    if (status != api::kNotCapturing) {
      throw Error({.kind = Kind::BadArgument,
                   .message = "a run cannot be captured into a CUDA graph of the caller's",
                   .advice = "Run it outside the capture: onnxc makes graphs of its own."});
    }
  }
  const bool has_taken_back = memory_.begin_run(callers);
  // If this fails, the pool has forgotten who used those blocks: see `abandon`.
  must_follow_caller_ = has_taken_back || uses_callers_memory;
  if (must_follow_caller_) card_.driver.make_stream_wait(stream(), record(marker_, callers), 0);
  must_follow_caller_ = false;
  if (!is_scratch_clear_) card_.driver.fill(scratch_.get(), 0, sizeof(GpuScratch), stream());
  is_scratch_clear_ = true;
}

void Queue::abandon() noexcept {
  batch_.clear();
  batch_operations_ = 0;
  card_.quietly([&] {
    if (std::exchange(must_follow_caller_, false)) card_.driver.synchronize_context.attempt();
    card_.driver.synchronize_stream.attempt(stream());
  });
  staging_.abandon();
  is_scratch_clear_ = may_have_trapped_ = is_downloading_ = false;
  memory_.end_run();
}

void Queue::launch(const Call& call) {
  // An estimate of operations may leave out the threads that only move data.
  const int64_t per_block = std::max<int64_t>(call.operations / call.blocks, call.kernel.threads);
  for (int64_t first = 0; first < call.blocks;) {
    const int64_t blocks = std::min(kMaxGrid, call.blocks - first);
    std::array<int64_t, kGpuParameterCount> standard{};
    standard[static_cast<size_t>(GpuParameter::Scratch)] = as_argument(scratch_.get());
    standard[static_cast<size_t>(GpuParameter::FirstBlock)] = first;
    standard[static_cast<size_t>(GpuParameter::Step)] = call.step;
    add(call.kernel, blocks, call.arguments, standard);
    may_have_trapped_ |= call.may_trap;
    batch_operations_ += std::min(saturating_multiply(per_block, blocks), kOperationsInABatch);
    submit_if_full();
    first += blocks;
  }
}

void Queue::upload(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes == 0) return;
  std::array<int64_t, CopyKernels::kWrittenWords> words{};
  if (std::cmp_greater(bytes, sizeof(words))) {
    submit();
    return staging_.upload(to, from, bytes);
  }
  std::memcpy(words.data(), from, bytes);
  add(copiers().write, 1, std::array{as_argument(to), bytes}, words);
  submit_if_full();
}

void Queue::download(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes == 0) return;
  submit();
  is_downloading_ = true;
  staging_.download(to, from, bytes);
}

void Queue::copy(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes == 0) return;
  constexpr int64_t kWord = 4;
  if (bytes > kMostCopiedByKernel || (as_argument(to) | as_argument(from) | bytes) % kWord != 0) {
    submit();
    return card_.driver.copy(to, from, bytes, stream());
  }
  const Kernel& kernel = copiers().copy_words;
  add(kernel, ceil_divide(bytes / kWord, kernel.threads),
      std::array{as_argument(to), as_argument(from), bytes / kWord});
  submit_if_full();
}

std::optional<GpuTrap> Queue::wait() {
  submit();
  trap_ = {};
  if (may_have_trapped_) {
    staging_.download(reinterpret_cast<std::byte*>(&trap_),
                      scratch_.get() + offsetof(GpuScratch, trap), sizeof(trap_));
  }
  wait_for(card_, record(marker_, stream()));
  staging_.finish();
  may_have_trapped_ = is_downloading_ = false;
  return trap_.check == 0 ? std::nullopt : std::optional(trap_);
}

std::shared_ptr<api::Event> Queue::hand_over(Stream callers) {
  submit();
  // To record it anew would make the users of earlier outputs wait for this run.
  if (handed_over_.use_count() != 1) handed_over_ = make_event(card_);
  card_.driver.record_event(handed_over_.get(), stream());
  card_.driver.make_stream_wait(callers, handed_over_.get(), 0);
  return handed_over_;
}

void Queue::start_clock() {
  submit();
  record(clock_[0], stream(), 0);
}

void Queue::stop_clock() {
  submit();
  record(clock_[1], stream(), 0);
}

double Queue::clocked_seconds() const {
  float milliseconds = 0;
  card_.driver.elapsed_milliseconds(&milliseconds, clock_[0].get(), clock_[1].get());
  return milliseconds / 1e3;
}

void Queue::add(const Kernel& kernel, int64_t blocks, std::span<const int64_t> arguments,
                std::span<const int64_t> more_arguments) {
  batch_.kernels.push_back(&kernel);
  batch_.launches.push_back({static_cast<unsigned>(blocks), batch_.arguments.size(),
                             arguments.size() + more_arguments.size()});
  for (const std::span<const int64_t> part : {arguments, more_arguments})
    batch_.arguments.insert(batch_.arguments.end(), part.begin(), part.end());
}

void Queue::submit() {
  graphs_.submit(batch_, stream());
  batch_.clear();
  batch_operations_ = 0;
}

void Queue::submit_if_full() {
  if (batch_.kernels.size() < kLaunchesInABatch && batch_operations_ < kOperationsInABatch) return;
  if (full_batches_[0]) wait_for(card_, full_batches_[0].get());
  submit();
  record(full_batches_[0], stream());
  full_batches_[0].swap(full_batches_[1]);
}

api::Event* Queue::record(Owned<api::Event>& event, Stream stream, unsigned flags) {
  if (!event) event = make_event(card_, flags);
  card_.driver.record_event(event.get(), stream);
  return event.get();
}

const CopyKernels& Queue::copiers() {
  if (copiers_ == nullptr) copiers_ = &copy_kernels(card_);
  return *copiers_;
}

}  // namespace onnxc::runtime::cuda
