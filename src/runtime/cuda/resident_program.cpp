#include "runtime/cuda/resident_program.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>
#include <numeric>
#include <tuple>
#include <utility>

#include "base/support/checked.h"
#include "base/support/thread_pool.h"
#include "runtime/cuda/queue.h"

namespace onnxc::runtime::cuda {
namespace {

void check_limits(const Card& card, const plan::Plan& plan) {
  const Target& target = card.description.target;
  for (const plan::Kernel& kernel : plan.kernels) {
    if (kernel.shared_bytes <= target.gpu->shared_bytes_per_block) continue;
    throw Error(
        {.kind = Kind::UnsupportedGpu,
         .message = fmt::format("the program is compiled for {}, and its kernel '{}' needs more "
                                "shared memory than GPU {}, {}, has",
                                plan.target, kernel.name, card.number, card.description.name),
         .found = fmt::format("{} bytes", kernel.shared_bytes),
         .expected = fmt::format("at most {}", target.gpu->shared_bytes_per_block),
         .advice = fmt::format("Compile the model on this machine, or with --target {}, or with "
                               "--target cuda, which every card runs.",
                               target.name)});
  }
}

std::vector<Kernel> compile_kernels(const Card& card, const plan::Plan& plan,
                                    std::span<const std::byte> code) {
  std::vector<Kernel> kernels(plan.kernels.size());
  if (kernels.empty()) return kernels;
  if (code.back() != std::byte{0}) throw Error(Kind::DamagedProgram, "its PTX has no end");
  std::vector<size_t> numbers(kernels.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  ThreadPool pool(static_cast<int>(std::min<int64_t>(std::ssize(kernels), available_threads())));
  share_out(pool, numbers, [&](size_t number) {
    const Current current(card);
    const plan::Kernel& kernel = plan.kernels[number];
    kernels[number] = compile_kernel(card, reinterpret_cast<const char*>(&code[kernel.code_offset]),
                                     kernel.name, kernel.threads, kernel.shared_bytes);
  });
  return kernels;
}

std::string answer_of(Queue& queue, const Kernel& kernel, const plan::KnownAnswer& known) {
  std::string answer(known.expected.size(), '\0');
  const auto upload = [&](const std::string& bytes) {
    Memory memory = queue.memory().allocate(std::ssize(bytes));
    queue.upload(memory.get(), reinterpret_cast<const std::byte*>(bytes.data()), std::ssize(bytes));
    return memory;
  };
  queue.begin(Stream::Default, /*uses_callers_memory=*/false);
  try {
    const Memory input = upload(known.input);
    const Memory result = upload(answer);
    queue.launch(
        {kernel, 1,
         std::array{std::bit_cast<int64_t>(input.get()), std::bit_cast<int64_t>(result.get())}});
    queue.download(reinterpret_cast<std::byte*>(answer.data()), result.get(), std::ssize(answer));
    std::ignore = queue.wait();
  } catch (...) {
    queue.abandon();
    throw;
  }
  queue.end();
  return answer;
}

void check_known_answers(const Card& card, const plan::Plan& plan,
                         std::span<const Kernel> kernels) {
  if (plan.known_answers.empty()) return;
  Queue queue(card);
  for (const plan::KnownAnswer& known : plan.known_answers) {
    if (answer_of(queue, kernels[known.kernel], known) == known.expected) continue;
    throw Error(
        {.kind = Kind::GpuFailed,
         .message = fmt::format("GPU {}, {}, gives a wrong answer in the check of {}, which "
                                "the program uses",
                                card.number, card.description.name, known.instruction),
         .advice = "Run on the CPU, and report this with the output of nvidia-smi."});
  }
}

// A card's number, and a weight's place and size on the host.
using WeightKey = std::tuple<int, const std::byte*, int64_t>;

// It keeps the weights on the host, so that their addresses come to mean nothing else.
struct WeightsBlock {
  Memory memory;
  std::vector<HostWeight> sources;
};

std::vector<Memory> upload_together(const Card& card, std::vector<HostWeight> weights) {
  constexpr int64_t kAlignment = 256;
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
  for (const HostWeight& weight : weights)
    bytes = offsets.emplace_back(round_up(bytes, kAlignment)) + weight.bytes;
  const auto block = std::make_shared<WeightsBlock>();
  try {
    block->memory = allocate_memory(card, bytes);
  } catch (const Error& error) {
    Diagnostic diagnostic = error.diagnostics().front();
    if (diagnostic.kind != Kind::OutOfMemory) throw;
    diagnostic.message += " for the model's weights";
    diagnostic.advice =
        "Use a GPU with more memory or a quantised model, or free some: nvidia-smi shows what "
        "holds it.";
    throw Error(std::move(diagnostic));
  }
  block->sources = std::move(weights);
  std::vector<Memory> copies;
  for (size_t i = 0; i < offsets.size(); ++i) {
    check_interruption();
    const auto& [data, size] = block->sources[i];
    copies.emplace_back(block, block->memory.get() + offsets[i]);
    if (size != 0) card.driver.upload(copies.back().get(), data.get(), size, Stream::Default);
  }
  card.driver.synchronize_stream(Stream::Default);
  return copies;
}

std::vector<Memory> upload_weights(const Card& card, std::span<const HostWeight> weights) {
  static std::mutex mutex;
  static auto& resident = *new std::map<WeightKey, std::weak_ptr<std::byte>>;
  const auto key_of = [&](const HostWeight& weight) {
    return WeightKey(card.number, weight.data.get(), weight.bytes);
  };
  const std::lock_guard lock(mutex);
  std::erase_if(resident, [](const auto& entry) { return entry.second.expired(); });

  std::map<WeightKey, Memory> copies;
  std::vector<HostWeight> missing;
  for (const HostWeight& weight : weights) {
    if (!weight.data || copies.contains(key_of(weight))) continue;
    const Memory& copy = copies[key_of(weight)] = resident[key_of(weight)].lock();
    if (!copy) missing.push_back(weight);
  }
  const size_t together = wants_exact_memory() ? 1 : missing.size();
  for (size_t first = 0; first < missing.size(); first += together) {
    const std::span<const HostWeight> part = std::span(missing).subspan(first, together);
    const std::vector<Memory> made = upload_together(card, {part.begin(), part.end()});
    for (size_t i = 0; i < together; ++i)
      resident[key_of(part[i])] = copies[key_of(part[i])] = made[i];
  }

  std::vector<Memory> by_buffer;
  for (const HostWeight& weight : weights)
    by_buffer.push_back(weight.data ? copies.at(key_of(weight)) : nullptr);
  return by_buffer;
}

}  // namespace

ResidentProgram load_onto(const Card& card, const plan::Plan& plan, std::span<const std::byte> code,
                          std::span<const HostWeight> weights) {
  check_limits(card, plan);
  const Current current(card);
  ResidentProgram program = {compile_kernels(card, plan, code)};
  check_known_answers(card, plan, program.kernels);
  program.weights = upload_weights(card, weights);
  return program;
}

}  // namespace onnxc::runtime::cuda
