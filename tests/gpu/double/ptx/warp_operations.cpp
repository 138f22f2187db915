// Shuffles, votes and the warp's barrier. Only the last orders accesses to memory.
#include <algorithm>

#include "ptx/block.h"
#include "ptx/decoder.h"

namespace onnxc::cuda_double {
namespace {

enum class Shuffle : uint8_t { Up, Down, Butterfly, Index };
enum class Vote : uint8_t { All, Any, Ballot };

void shuffle(const Instruction& instruction, Block& /*unused*/, Warp& warp, Lanes lanes) {
  const auto mode = static_cast<Shuffle>(instruction.immediates[0]);
  std::array<uint32_t, kLanes> values;
  std::copy_n(warp.at(instruction.sources[0]), kLanes, values.begin());
  const uint32_t* distances = warp.at(instruction.sources[1]);
  const uint32_t* limits = warp.at(instruction.sources[2]);
  const uint32_t* members = warp.at(instruction.members);
  uint32_t* result = warp.at(instruction.results[0]);
  uint32_t* in_range = warp.at(instruction.results[1]);
  for_lanes(lanes, [&](int lane) {
    const int b = static_cast<int>(distances[lane] & 31);
    const int segment = static_cast<int>((limits[lane] >> 8) & 31);
    const int bound = (lane & segment) | (static_cast<int>(limits[lane] & 31) & ~segment);
    int from = (lane & segment) | (b & ~segment);
    if (mode == Shuffle::Up) from = lane - b;
    if (mode == Shuffle::Down) from = lane + b;
    if (mode == Shuffle::Butterfly) from = lane ^ b;
    const bool is_valid = mode == Shuffle::Up ? from >= bound : from <= bound;
    if (!is_valid) from = lane;
    result[lane] = (((lanes & members[lane]) >> from) & 1) != 0 ? values[from] : kPoison;
    in_range[lane] = is_valid ? 1 : 0;
  });
}

void vote(const Instruction& instruction, Block& /*unused*/, Warp& warp, Lanes lanes) {
  Lanes ayes = 0;
  for_lanes(lanes, [&](int lane) { ayes |= (warp.at(instruction.sources[0])[lane] & 1) << lane; });
  const auto mode = static_cast<Vote>(instruction.immediates[0]);
  for_lanes(lanes, [&](int lane) {
    const Lanes voters = lanes & warp.at(instruction.members)[lane];
    const Lanes ballot = ayes & voters;
    warp.at(instruction.results[0])[lane] =
        mode == Vote::Ballot ? ballot : Lanes{mode == Vote::All ? ballot == voters : ballot != 0};
  });
}

void warp_barrier(const Instruction& instruction, Block& block, Warp& warp, Lanes /*unused*/) {
  require(warp.at(instruction.members)[0] == kAllLanes, CUDA_ERROR_NOT_SUPPORTED,
          "the double knows bar.warp.sync only for whole warps");
  block.shared.warp_barrier(warp.number);
}

}  // namespace

bool decode_warp_operation(Decoder& d) {
  Instruction instruction{.kind = Instruction::Kind::WarpOperation};
  if (d.opcode() == "shfl") {
    instruction.execute = shuffle;
    instruction.immediates[0] = d.take_any({"up", "down", "bfly", "idx"});
    Decoder::expect(instruction.immediates[0] >= 0 && d.take("b32"));
    const Operand& to = d.operand(0);
    const bool is_pair = to.form == Operand::Form::Pair;
    instruction.results = {d.result(is_pair ? to.parts[0] : to, 32),
                           is_pair ? d.result(to.parts[1], 1) : d.temporary(1)};
    for (int i = 0; i < 3; ++i) instruction.sources[i] = d.source(d.operand(1 + i), 32);
    instruction.members = d.source(d.operand(4), 32);
  } else if (d.opcode() == "vote") {
    instruction.execute = vote;
    instruction.immediates[0] = d.take_any({"all", "any", "ballot"});
    Decoder::expect(instruction.immediates[0] >= 0);
    instruction.results[0] = d.result(d.operand(0), d.take_type().bits);
    instruction.sources[0] = d.source(d.operand(1), 1);
    instruction.members = d.source(d.operand(2), 32);
  } else if (d.opcode() == "bar" && d.take("warp")) {
    instruction.execute = warp_barrier;
    instruction.members = d.source(d.operand(0), 32);
  } else {
    return false;
  }
  Decoder::expect(d.take("sync"));
  d.add(instruction);
  return true;
}

}  // namespace onnxc::cuda_double
