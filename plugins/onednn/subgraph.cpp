#include "onednn/subgraph.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <oneapi/dnnl/dnnl_threadpool.hpp>
#include <utility>

#include "onednn/lower.h"
#include "onednn/script.h"

namespace onnxc::onednn {
namespace {

using Place = Script::Buffer::Place;

constexpr size_t kMaxIdleInstances = 16;

thread_local bool is_in_a_task = false;

class HostThreads final : public dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit HostThreads(onnxc_backend_host& host) : host_(host) {}

  int get_num_threads() const override { return host_.threads; }
  bool get_in_parallel() const override { return is_in_a_task; }
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  void parallel_for(int count, const std::function<void(int, int)>& task) override {
    auto job = std::pair(&task, count);
    const auto work = [](void* argument, int64_t begin, int64_t end) noexcept {
      const auto [each, of] = *static_cast<decltype(job)*>(argument);
      is_in_a_task = true;
      for (int64_t i = begin; i < end; ++i) (*each)(static_cast<int>(i), of);
      is_in_a_task = false;
    };
    host_.parallel_for(&host_, count, work, &job);
  }

 private:
  onnxc_backend_host& host_;
};

// All that primitives are made for.
Dims key_of(Values values, int threads) {
  Dims key = {threads};
  for (const Value& value : values) {
    if (value.dynamic == 0) continue;
    key.insert(key.end(), value.shape, value.shape + value.rank);
    key.insert(key.end(), value.parameters, value.parameters + value.parameter_count);
  }
  return key;
}

// Only floats are filled with anything but 0.
void fill(const dnnl::memory& memory, float number) {
  const size_t bytes = memory.get_desc().get_size();
  if (number == 0) {
    std::memset(memory.get_data_handle(), 0, bytes);
  } else {
    std::fill_n(static_cast<float*>(memory.get_data_handle()), bytes / sizeof(float), number);
  }
}

}  // namespace

struct Subgraph::Instance {
  struct Call {
    dnnl::primitive primitive;
    Arguments arguments;
  };

  void run(Values values, onnxc_backend_host& host, dnnl::stream& stream) {
    auto* block = static_cast<std::byte*>(host.scratch(&host, scratch.bytes));
    if (block == nullptr) throw Refusal("there is not enough memory");
    for (size_t i = 0; i < addresses.size(); ++i) {
      const Script::Buffer& buffer = script.buffers[i];
      if (buffer.place == Place::Value) addresses[i] = values[buffer.value].data;
      if (buffer.place == Place::Scratch)
        addresses[i] = block + std::max<int64_t>(scratch.offsets[i], 0);
    }
    for (size_t i = 0; i < calls.size(); ++i) {
      if (host.cancelled(&host) != 0) throw Refusal("it was stopped");
      try {
        perform(script.instructions[i], calls[i], stream);
      } catch (const dnnl::error& error) {
        throw Refusal(error.what(), script.instructions[i].value);
      }
    }
  }

  void perform(const Script::Instruction& instruction, Call& call, dnnl::stream& stream) const {
    for (const auto& [argument, tensor] : instruction.arguments) {
      void* address = static_cast<std::byte*>(addresses[tensor.buffer]) + tensor.byte_offset;
      call.arguments.try_emplace(argument, tensor.layout, cpu(), address)
          .first->second.set_data_handle(address);
    }
    if (!instruction.primitive) return fill(call.arguments.at(DNNL_ARG_DST), instruction.fill);
    if (!call.primitive) call.primitive = dnnl::primitive(instruction.primitive.get());
    call.primitive.execute(stream, call.arguments);
    if (instruction.fixup) instruction.fixup(call.arguments, stream);
  }

  Dims key;
  Script script;
  ScratchLayout scratch;
  std::vector<void*> addresses;  // For each buffer.
  std::vector<Call> calls;       // For each instruction; filled in on its first run.
};

Subgraph::Subgraph() = default;
Subgraph::~Subgraph() = default;

void Subgraph::run(Values values, onnxc_backend_host& host) {
  HostThreads threads(host);
  dnnl::stream stream = dnnl::threadpool_interop::make_stream(cpu(), &threads);
  dnnl_threadpool_interop_set_max_concurrency(host.threads);  // It holds for this thread.
  Dims key = key_of(values, host.threads);
  std::unique_ptr<Instance> instance = take_idle(key);
  if (!instance) instance = instantiate(values, stream);
  instance->key = std::move(key);
  instance->run(values, host, stream);

  const std::scoped_lock lock(idle_mutex_);
  idle_.push_front(std::move(instance));
  if (idle_.size() > kMaxIdleInstances) idle_.pop_back();
}

std::unique_ptr<Subgraph::Instance> Subgraph::take_idle(const Dims& key) {
  const std::scoped_lock lock(idle_mutex_);
  const auto found = std::find_if(idle_.begin(), idle_.end(),
                                  [&](const auto& instance) { return instance->key == key; });
  if (found == idle_.end()) return nullptr;
  std::unique_ptr<Instance> instance = std::move(*found);
  idle_.erase(found);
  return instance;
}

std::unique_ptr<Subgraph::Instance> Subgraph::instantiate(Values values, dnnl::stream& stream) {
  auto instance = std::make_unique<Instance>();
  const Script& script = instance->script = lower(values);
  instance->scratch = lay_out_scratch(script);
  instance->calls.resize(script.instructions.size());
  for (const Script::Buffer& buffer : script.buffers)
    instance->addresses.push_back(
        buffer.place == Place::Weights ? weights_for(buffer, values, stream) : nullptr);
  return instance;
}

void* Subgraph::weights_for(const Script::Buffer& buffer, Values values, dnnl::stream& stream) {
  const std::scoped_lock lock(weights_mutex_);
  for (auto [made, end] = weights_.equal_range(buffer.value); made != end; ++made)
    if (made->second.get_desc() == buffer.layout) return made->second.get_data_handle();
  dnnl::memory plain(buffer.plain, cpu(), values[buffer.value].data);
  dnnl::memory reordered(buffer.layout, cpu());
  dnnl::reorder(plain, reordered).execute(stream, plain, reordered);
  return weights_.emplace(buffer.value, reordered)->second.get_data_handle();
}

}  // namespace onnxc::onednn
