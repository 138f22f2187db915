// cp.async, its groups and its waits.
#include "ptx/block.h"
#include "ptx/decoder.h"

namespace onnxc::cuda_double {
namespace {

// The sources are the two addresses, and how many of the bytes to read. The others are zeros.
void copy_async(const Instruction& instruction, Block& block, Warp& warp, Lanes lanes) {
  const uint32_t* sizes = warp.at(instruction.sources[2]);
  Lanes reading = 0;
  for_lanes(lanes, [&](int lane) { reading |= Lanes{sizes[lane] != 0} << lane; });
  Request from = request_of(instruction, 1, Space::Global, block, warp, reading);
  Chunks values{};
  for (; reading != 0; reading &= ~from.lanes) {  // Those of one size at a time.
    const uint32_t size = sizes[std::countr_zero(reading)];
    require(size <= instruction.bytes, CUDA_ERROR_ILLEGAL_INSTRUCTION, "it reads {} bytes", size);
    from.bytes = static_cast<int>(size);
    from.lanes = 0;
    for_lanes(reading, [&](int lane) { from.lanes |= Lanes{sizes[lane] == size} << lane; });
    Places places;
    block.global.locate(from, GlobalMemory::Use::Read, places);
    for_lanes(from.lanes, [&](int lane) { copy_bytes(values[lane].data(), places[lane], size); });
  }
  block.shared.start_copies(request_of(instruction, 0, Space::Shared, block, warp, lanes), values);
}

void commit_copies(const Instruction& /*unused*/, Block& block, Warp& warp, Lanes lanes) {
  block.shared.commit_copies(warp.number, lanes);
}

void wait_for_copies(const Instruction& instruction, Block& block, Warp& warp, Lanes lanes) {
  block.shared.wait_for_copies(warp.number, lanes, instruction.immediates[0]);
}

}  // namespace

bool decode_async_copy(Decoder& d) {
  if (d.opcode() != "cp") return false;
  const auto number = [&](int index) {
    Decoder::expect(d.operand(index).form == Operand::Form::Number, "expected a number");
    return static_cast<int64_t>(d.operand(index).value);
  };
  Decoder::expect(d.take("async"));
  if (d.take("commit_group")) {
    d.add({.execute = commit_copies});
  } else if (d.take("wait_group")) {
    d.add({.execute = wait_for_copies, .immediates = {number(0)}});
  } else if (d.take("wait_all")) {
    d.add({.execute = commit_copies});
    d.add({.execute = wait_for_copies});
  } else {
    const int64_t bytes = number(2);
    const int level = d.take_any({"ca", "cg"});
    d.take_any({"L2::64B", "L2::128B", "L2::256B"});
    Decoder::expect(level >= 0 && d.take("shared") && d.take("global") &&
                    (bytes == 16 || (level == 0 && (bytes == 4 || bytes == 8))));
    Instruction instruction{.bytes = static_cast<uint8_t>(bytes), .execute = copy_async};
    decode_address(d, d.operand(0), Space::Shared, instruction, 0);
    decode_address(d, d.operand(1), Space::Global, instruction, 1);
    instruction.sources[2] = d.operand_count() > 3 ? d.source(d.operand(3), 32) : d.constant(bytes);
    d.add(instruction);
  }
  return true;
}

}  // namespace onnxc::cuda_double
