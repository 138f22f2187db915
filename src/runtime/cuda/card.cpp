#include "runtime/cuda/card.h"

#include <fmt/core.h>

#include <array>
#include <chrono>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "base/support/interruption.h"

namespace onnxc::runtime::cuda {
namespace {

using api::DeviceAttribute;

constexpr int kOldestCapability = 80;

int count_devices() {
  int count = 0;
  driver().count_devices(&count);
  return count;
}

int device_numbered(int number) {
  const int count = count_devices();
  if (count == 0) throw Error(diagnose(driver().count_devices.name, api::Result::NoDevice));
  if (number < 0 || number >= count) {
    throw Error({.kind = Kind::UnsupportedGpu,
                 .message = fmt::format("there is no GPU number {}", number),
                 .expected = count == 1 ? "0" : fmt::format("0 to {}", count - 1),
                 .advice = "The GPUs that CUDA_VISIBLE_DEVICES leaves are numbered from 0."});
  }
  int device = 0;
  driver().get_device(&device, number);
  return device;
}

Target newest_target_for(int capability) {
  Target newest;
  for (const std::string& name : gpu_target_names()) {
    Target target = named_target(name).value();
    const int own = target.gpu->capability;
    if (own <= capability && (!newest.gpu || own >= newest.gpu->capability))
      newest = std::move(target);
  }
  return newest;
}

}  // namespace

int card_count() {
  try {
    return count_devices();
  } catch (const Error&) {
    return 0;
  }
}

CardDescription describe_card(int card) {
  const int device = device_numbered(card);
  const auto attribute = [device](DeviceAttribute which) {
    int value = 0;
    driver().device_attribute(&value, which, device);
    return value;
  };
  std::array<char, 256> name{};
  driver().device_name(name.data(), name.size() - 1, device);
  const int capability = (10 * attribute(DeviceAttribute::CapabilityMajor)) +
                         attribute(DeviceAttribute::CapabilityMinor);
  if (capability < kOldestCapability) {
    throw Error({.kind = Kind::UnsupportedGpu,
                 .message = fmt::format("GPU {}, {}, is too old", card, name.data()),
                 .found = fmt::format("sm_{}", capability),
                 .expected = "sm_80 (Ampere) or later",
                 .advice = "Choose another GPU, or run on the CPU."});
  }
  size_t memory = 0;
  driver().device_memory(&memory, device);

  Target target = newest_target_for(capability);
  Gpu& gpu = *target.gpu;
  gpu.multiprocessors = attribute(DeviceAttribute::Multiprocessors);
  gpu.shared_bytes_per_block = attribute(DeviceAttribute::SharedBytesPerBlock);
  gpu.shared_bytes_per_multiprocessor = attribute(DeviceAttribute::SharedBytesPerMultiprocessor);
  gpu.threads_per_multiprocessor = attribute(DeviceAttribute::ThreadsPerMultiprocessor);
  gpu.threads_per_block = attribute(DeviceAttribute::ThreadsPerBlock);
  gpu.registers_per_multiprocessor = attribute(DeviceAttribute::RegistersPerMultiprocessor);
  return {name.data(), static_cast<int64_t>(memory), std::move(target)};
}

const Card& Card::get(int number) {
  const Driver& opened = cuda::driver();
  static std::mutex mutex;
  static auto& cards = *new std::map<int, Card>;  // Static objects may hold tensors.
  const std::lock_guard lock(mutex);
  if (const auto found = cards.find(number); found != cards.end()) return found->second;
  Card card = {opened, number, describe_card(number), nullptr};
  opened.retain_primary_context(&card.context, device_numbered(number));
  return cards.emplace(number, std::move(card)).first->second;
}

Owned<api::Event> make_event(const Card& card, unsigned flags) {
  return make_owned(card, card.driver.destroy_event, card.driver.create_event, flags);
}

void wait_for(const Card& card, api::Event* event) {
  CancellationToken* token = CancellationToken::innermost();
  if (token == nullptr) return card.driver.synchronize_event(event);
  // The driver spins too. Once a nap is small beside the wait, the core is left to others.
  constexpr std::chrono::milliseconds kSpinning(50);
  constexpr std::chrono::microseconds kNap(200);
  const auto began = std::chrono::steady_clock::now();
  for (;;) {
    const api::Result result = card.driver.query_event.attempt(event);
    if (result != api::Result::NotReady) return card.driver.query_event.check(result);
    token->check();
    std::chrono::steady_clock::now() - began < kSpinning ? std::this_thread::yield()
                                                         : std::this_thread::sleep_for(kNap);
  }
}

}  // namespace onnxc::runtime::cuda
