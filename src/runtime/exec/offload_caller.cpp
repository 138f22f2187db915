#include "runtime/exec/offload_caller.h"

#include <algorithm>
#include <utility>

#include "base/support/interruption.h"
#include "runtime/format/steps.h"

namespace onnxc::runtime {
namespace {

BackendValues describe(const Program::State& program, const plan::Offload& subgraph) {
  const auto varies = [&](const std::vector<plan::ExpressionId>& ids) {
    return !std::all_of(ids.begin(), ids.end(),
                        [&](plan::ExpressionId id) { return program.schedule.is_constant(id); });
  };
  BackendValues described;
  for (size_t i = 0; i < subgraph.values.size(); ++i) {
    const plan::Offload::Value& value = subgraph.values[i];
    described.add(value.kind, value.dtype, value.operands);
    described[i].offloaded = !value.operands.empty();
    described[i].dynamic = varies(value.shape) || varies(value.parameters);
  }
  return described;
}

template <class SizesOf>
void set_sizes(BackendValues& described, const plan::Offload& subgraph, const SizesOf& sizes_of) {
  for (size_t i = 0; i < subgraph.values.size(); ++i) {
    const plan::Offload::Value& value = subgraph.values[i];
    described.set_sizes(i, sizes_of(value.shape), sizes_of(value.parameters));
    if (value.in_memory) described.set_strides(i, sizes_of(value.strides));
  }
}

Backend::Subgraph prepare(const Program::State& program, const plan::Offload& subgraph,
                          const ExpressionValues& constants) {
  BackendValues described = describe(program, subgraph);
  set_sizes(described, subgraph, [&](const std::vector<plan::ExpressionId>& ids) {
    Extents sizes;
    for (const plan::ExpressionId id : ids)
      sizes.push_back(program.schedule.is_constant(id) ? constants[id] : -1);
    return sizes;
  });
  for (size_t i = 0; i < subgraph.values.size(); ++i) {
    if (subgraph.values[i].kind != "constant") continue;
    described[i].data =
        const_cast<std::byte*>(program.weights_of(subgraph.values[i].address.buffer));
  }
  Backend::Subgraph prepared;
  if (const auto failure = program.backend->prepare(described.all(), prepared))
    throw program.backend->blame(*failure, program.plan, subgraph);
  return prepared;
}

}  // namespace

void prepare_offloaded_subgraphs(Program::State& program) {
  if (!program.backend) return;
  const ExpressionValues constants(program.schedule);
  for (const plan::Region& region : program.plan.regions) {
    for (const plan::Step& step : region.steps) {
      const auto* offload = std::get_if<plan::Offload>(&step.action);
      if (offload == nullptr) continue;
      try {
        program.offloaded[offload] = prepare(program, *offload, constants);
      } catch (Error& error) {
        error.locate(Stage::Load, plan::source_of(program.plan, step));
        throw;
      }
    }
  }
}

template <class Work>
bool OffloadCaller::succeeds(onnxc_backend_host* host, const Work& work) {
  auto& caller = *static_cast<OffloadCaller*>(host);
  try {
    work(caller);
    return true;
  } catch (...) {
    caller.waiting_ = std::current_exception();
    return false;
  }
}

OffloadCaller::OffloadCaller(const Program::State& program, ThreadPool* pool)
    : onnxc_backend_host{.threads = pool != nullptr ? pool->threads() : 1},
      program_(program),
      pool_(pool) {
  parallel_for = [](onnxc_backend_host* host, int64_t tasks, void (*work)(void*, int64_t, int64_t),
                    void* argument) {
    succeeds(host, [&](OffloadCaller& caller) {
      if (caller.pool_ == nullptr) return work(argument, 0, tasks);
      caller.pool_->run(tasks,
                        [&](int, int64_t begin, int64_t end) { work(argument, begin, end); });
    });
  };
  scratch = [](onnxc_backend_host* host, int64_t bytes) {
    void* memory = nullptr;
    succeeds(host, [&](OffloadCaller& caller) {
      caller.scratch_.reserve(std::max(bytes, kBufferAlignment));
      memory = caller.scratch_.data();
    });
    return memory;
  };
  cancelled = [](onnxc_backend_host* host) -> int32_t {
    return !succeeds(host, [](OffloadCaller&) { check_interruption(); });
  };
}

void OffloadCaller::call(const plan::Offload& subgraph, const ExpressionValues& values,
                         const Buffers& buffers) {
  Described& described = described_[&subgraph];
  if (described.version == 0) described.values = describe(program_, subgraph);
  if (described.version != values.version()) {
    set_sizes(described.values, subgraph, [&](const auto& ids) { return values.extents(ids); });
    described.version = values.version();
  }
  for (size_t i = 0; i < subgraph.values.size(); ++i) {
    const plan::Address& address = subgraph.values[i].address;
    if (subgraph.values[i].in_memory)
      described.values[i].data = buffers.address(address.buffer) + values[address.byte_offset];
  }
  const Backend& backend = *program_.backend;
  const auto failure = backend.run(program_.offloaded.at(&subgraph), described.values.all(), *this);
  if (waiting_) std::rethrow_exception(std::exchange(waiting_, nullptr));
  if (failure) throw backend.blame(*failure, program_.plan, subgraph);
}

}  // namespace onnxc::runtime
