#include "unit/codegen/cpu/generators/neon_machine.h"

#include <fmt/core.h>

#include <cstdlib>
#include <map>
#include <string>

#include "base/support/checked.h"
#include "base/target/target.h"
#include "runtime/exec/expressions.h"
#include "runtime/format/kernel_abi.h"
#include "unit/base/support/fixtures.h"

namespace onnxc::codegen::cpu {
namespace {

constexpr int64_t kLargestPage = 65536;
constexpr char kUntouched = '\x5a';

std::string_view as_text(const void* data, int64_t bytes) {
  return {static_cast<const char*>(data), static_cast<size_t>(bytes)};
}

// The driver's image. Each buffer has its own place, with a margin on both sides.
class Memory {
 public:
  explicit Memory(std::span<const std::byte> code)
      : bytes_(as_text(code.data(), std::ssize(code))) {
    bytes_.resize(round_up(std::ssize(code), kLargestPage));
    code_bytes_ = std::ssize(bytes_);
  }

  int64_t reserve(int64_t bytes) {
    const int64_t before = std::ssize(bytes_);
    const int64_t start = round_up(before, runtime::kBufferAlignment) + runtime::kBufferAlignment;
    margins_.emplace_back(before, start - before);
    bytes_.resize(start + bytes, kUntouched);
    return start;
  }

  int64_t add(std::string_view contents) {
    const int64_t start = reserve(std::ssize(contents));
    bytes_.replace(start, contents.size(), contents);
    return start;
  }

  std::byte* at(int64_t offset) { return reinterpret_cast<std::byte*>(bytes_.data()) + offset; }

  void run(std::vector<int64_t> calls, bool natively) {
    calls.push_back(0);
    const int64_t first_call = add(as_text(calls.data(), std::ssize(calls) * 8));
    const std::array<int64_t, 3> header = {std::ssize(bytes_), code_bytes_, first_call};
    const ScratchFolder folder;
    const std::string command = fmt::format(
        "{} '{}' < '{}' > '{}'", natively ? "" : "qemu-aarch64 -cpu max", ONNXC_NEON_DRIVER,
        folder.write("in", std::string(as_text(header.data(), sizeof(header))) + bytes_),
        folder / "out");
    // NOLINTNEXTLINE(bugprone-command-processor): the shell redirects, and the paths are our own.
    ONNXC_CHECK(std::system(command.c_str()) == 0);
    bytes_ = MappedFile::open(folder / "out")->text();
    for (const auto& [start, size] : margins_)
      ONNXC_CHECK(bytes_.substr(start, size) == std::string(size, kUntouched));
  }

 private:
  std::string bytes_;
  int64_t code_bytes_ = 0;
  std::vector<std::pair<int64_t, int64_t>> margins_;
};

}  // namespace

std::vector<RuntimeValue> run_on_neon(const runtime::Executable& executable,
                                      std::span<const RuntimeValue> inputs) {
  const plan::Plan& plan = executable.plan;
  const plan::Region& region = plan.regions.front();
  const runtime::ExpressionSchedule schedule(plan);
  runtime::ExpressionValues values(schedule);
  Memory memory(executable.code);
  const int64_t weights = memory.reserve(executable.weights_bytes());
  for (const runtime::LazyConstant& constant : executable.weights)
    constant.fill({memory.at(weights + constant.offset), static_cast<size_t>(constant.bytes)});

  std::map<plan::BufferId, int64_t> offsets;
  std::map<plan::BufferId, Extents> extents;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor& tensor = inputs[i].tensor();
    offsets[region.inputs[i]] = memory.add(as_text(tensor.bytes(), tensor.byte_size()));
    extents[region.inputs[i]] = tensor.extents();
  }
  const auto offset_of = [&](plan::BufferId id) {
    const plan::Buffer& buffer = plan.buffers[id];
    if (buffer.place == plan::Buffer::Place::Weights) return weights + buffer.weights_offset;
    if (!offsets.contains(id))
      offsets[id] = memory.reserve(byte_size(buffer.dtype, values[buffer.elements]));
    return offsets[id];
  };

  std::vector<int64_t> calls;
  for (const plan::Step& step : region.steps) {
    if (const auto* bind = std::get_if<plan::BindSymbol>(&step.action)) {
      values.bind(bind->symbol, extents.at(bind->buffer).at(bind->axis));
    } else if (const auto* guard = std::get_if<plan::CheckGuard>(&step.action)) {
      ONNXC_CHECK(values[guard->condition] >= 0);
    } else if (const auto& call = std::get<plan::CallKernel>(step.action); values[call.tasks] > 0) {
      calls.insert(calls.end(), {values[call.tasks], plan.kernels[call.kernel].code_offset,
                                 memory.reserve(values[call.scratch_bytes]),
                                 std::ssize(call.buffers), std::ssize(call.parameters)});
      for (const plan::Address& address : call.buffers)
        calls.push_back(offset_of(address.buffer) + values[address.byte_offset]);
      for (const plan::ExpressionId id : call.parameters) calls.push_back(values[id]);
    }
  }
  memory.run(std::move(calls), missing_features(plan.cpu_features).empty());

  std::vector<RuntimeValue> results;
  for (const plan::Operand& result : region.results) {
    results.emplace_back(Tensor::borrow(plan.buffers[result.buffer].dtype,
                                        values.extents(result.shape),
                                        memory.at(offset_of(result.buffer)), nullptr)
                             .copy());
  }
  return results;
}

}  // namespace onnxc::codegen::cpu
