// Loads, stores, atomics and fences.
#include <algorithm>
#include <cstring>

#include "ptx/block.h"
#include "ptx/lanewise.h"

namespace onnxc::cuda_double {
namespace {

using Form = Operand::Form;
using Use = GlobalMemory::Use;

enum class Atomic : uint8_t { Add, Min, Max, And, Or, Xor, Exchange, CompareAndSwap };

// The order matters to those who store.
template <typename Function>
void in_order(const Block& block, Lanes lanes, const Function& function) {
  while (lanes != 0) {
    const int lane = block.conditions.is_reversed ? kLanes - 1 - std::countl_zero(lanes)
                                                  : std::countr_zero(lanes);
    function(lane);
    lanes ^= Lanes{1} << lane;
  }
}

void locate_local(Block& block, const Request& request, Places& places) {
  const uint32_t size = block.kernel.local_bytes;
  for_lanes(request.lanes, [&](int lane) {
    const uint32_t offset = request.addresses[lane];
    require(uint64_t{offset} + request.bytes <= size, CUDA_ERROR_ILLEGAL_ADDRESS,
            "lane {} is out of bounds: offset {} of {} bytes of local memory", lane, offset, size);
    places[lane] = &block.local[(((request.warp * kLanes) + lane) * size) + offset];
  });
}

// An atomic on shared memory counts as a read, so that it races only with plain stores.
void locate(const Instruction& instruction, Block& block, Request& request, Use use, Places& places,
            const Chunks* values = nullptr) {
  if (instruction.space == Space::Shared) {
    block.shared.read(request, places);
  } else if (instruction.space == Space::Global) {
    block.global.locate(request, use, places, values);
  } else if (instruction.space == Space::Local) {
    locate_local(block, request, places);
  } else {
    Request local = request;
    for_lanes(request.lanes, [&](int lane) {
      (request.addresses[lane] >> 32 == kLocalWindow >> 32 ? request : local).lanes ^= 1U << lane;
    });
    locate_local(block, local, places);
    block.global.locate(request, use, places, values);
  }
}

template <typename T, int kCount>
void load(const Instruction& instruction, Block& block, Warp& warp, Lanes lanes) {
  Request request = request_of(instruction, 0, instruction.space, block, warp, lanes);
  Places places;
  locate(instruction, block, request, instruction.is_noncoherent ? Use::Constant : Use::Read,
         places);
  std::array<Lane<T>*, kCount> results;
  for (int i = 0; i < kCount; ++i) results[i] = warp.at<Lane<T>>(instruction.results[i]);
  for_lanes(lanes, [&](int lane) {
    const T* from = reinterpret_cast<const T*>(places[lane]);
    for (int i = 0; i < kCount; ++i) results[i][lane] = to_lane(from[i]);
  });
}

template <typename T>
void load_parameter(const Instruction& instruction, Block& block, Warp& warp, Lanes lanes) {
  const auto* values = &block.launch.parameters[instruction.immediates[0]];
  for (int i = 0; i < instruction.count; ++i) {
    const Lane<T> value = to_lane(reinterpret_cast<const T*>(values)[i]);
    auto* result = warp.at<Lane<T>>(instruction.results[i]);
    if (lanes == kAllLanes)
      std::fill_n(result, kLanes, value);
    else
      for_lanes(lanes, [&](int lane) { result[lane] = value; });
  }
}

template <typename T, int kCount>
void store(const Instruction& instruction, Block& block, Warp& warp, Lanes lanes) {
  Request request = request_of(instruction, 0, instruction.space, block, warp, lanes);
  alignas(16) Chunks values;
  for (int i = 0; i < kCount; ++i) {
    const auto* source = warp.at<Lane<T>>(instruction.sources[1 + i]);
    for (int lane = 0; lane < kLanes; ++lane)
      reinterpret_cast<T*>(&values[lane])[i] = static_cast<T>(source[lane]);
  }
  if (instruction.space == Space::Shared) {
    block.shared.write(request, values);
    return;
  }
  Places places;
  locate(instruction, block, request, Use::Store, places, &values);
  in_order(block, lanes,
           [&](int lane) { std::memcpy(places[lane], &values[lane], sizeof(T) * kCount); });
}

template <typename T>
T combine(Atomic operation, T old, T value, T replacement) {
  switch (operation) {
    case Atomic::Add:
      return static_cast<Lane<T>>(old) + static_cast<Lane<T>>(value);
    case Atomic::Min:
      return std::min(old, value);
    case Atomic::Max:
      return std::max(old, value);
    case Atomic::And:
      return old & value;
    case Atomic::Or:
      return old | value;
    case Atomic::Xor:
      return old ^ value;
    case Atomic::Exchange:
      return value;
    case Atomic::CompareAndSwap:
      return old == value ? replacement : old;
  }
  return old;
}

template <typename T>
void atomic(const Instruction& instruction, Block& block, Warp& warp, Lanes lanes) {
  Request request = request_of(instruction, 0, instruction.space, block, warp, lanes);
  Places places;
  locate(instruction, block, request, Use::Atomic, places);
  in_order(block, lanes, [&](int lane) {
    T& place = *reinterpret_cast<T*>(places[lane]);
    const T old = place;
    place =
        combine(static_cast<Atomic>(instruction.immediates[1]), old,
                warp.at<T>(instruction.sources[1])[lane], warp.at<T>(instruction.sources[2])[lane]);
    warp.at<T>(instruction.results[0])[lane] = old;
  });
}

void fence(const Instruction& /*unused*/, Block& block, Warp& /*unused*/, Lanes /*unused*/) {
  block.global.fence();
}

template <typename Make>
Execute by_element(Type type, Make make) {
  if (type.bits == 64) return make.template operator()<uint64_t>();
  if (type.bits == 32) return make.template operator()<uint32_t>();
  if (type.bits == 16)
    return type.is_signed() ? make.template operator()<int16_t>()
                            : make.template operator()<uint16_t>();
  return type.is_signed() ? make.template operator()<int8_t>()
                          : make.template operator()<uint8_t>();
}

// The double knows only relaxed accesses, and fences.
void decode_fence(Decoder& d) {
  d.take_any({"acq_rel", "sc"});
  if (d.take_any({"gpu", "sys", "gl"}) >= 0)
    d.add({.execute = fence});
  else
    Decoder::expect(d.take("cta"));
}

Instruction start_access(Decoder& d, Type& type) {
  d.take_any({"weak", "volatile", "relaxed"});
  d.take_any({"gpu", "sys"});
  const int space = d.take_any({"global", "shared", "local", "param"});
  Instruction instruction{.space = space < 0 ? Space::Generic : static_cast<Space>(space)};
  instruction.count = 1 << (d.take_any({"v2", "v4"}) + 1);
  type = d.take_type();
  instruction.bytes = instruction.count * type.bits / 8;
  Decoder::expect(type.bits >= 8 && instruction.bytes <= 16);
  return instruction;
}

void decode_load(Decoder& d) {
  Type type{};
  Instruction instruction = start_access(d, type);
  instruction.is_noncoherent = instruction.space == Space::Global && d.take("nc");
  d.take_any({"ca", "cg", "cs", "lu", "cv"});
  if (instruction.space == Space::Parameter) {
    const Operand& address = d.operand(1);
    Decoder::expect(address.form == Form::Number && address.value % instruction.bytes == 0 &&
                    address.value < static_cast<uint64_t>(d.kernel().parameter_bytes) &&
                    address.value + instruction.bytes <=
                        static_cast<uint64_t>(d.kernel().parameter_bytes));
    instruction.immediates[0] = static_cast<int64_t>(address.value);
  } else {
    decode_address(d, d.operand(1), instruction.space, instruction, 0);
  }
  instruction.execute = by_element(type, [&]<typename T>() -> Execute {
    if (instruction.space == Space::Parameter) return load_parameter<T>;
    return instruction.count == 1 ? load<T, 1> : (instruction.count == 2 ? load<T, 2> : load<T, 4>);
  });
  const std::span<const Operand> results = d.elements(0, instruction.count);
  const auto is_widened = [&](int i) { return results[i].bits == 64 && type.bits < 64; };
  for (int i = 0; i < instruction.count; ++i)
    instruction.results[i] = is_widened(i)
                                 ? d.temporary(32)
                                 : d.result(results[i], std::max(results[i].bits, type.bits));
  d.add(instruction);
  for (int i = 0; i < instruction.count; ++i)
    if (is_widened(i)) d.assign(results[i], resize(type, 64), {instruction.results[i]});
}

void decode_store(Decoder& d) {
  Type type{};
  Instruction instruction = start_access(d, type);
  d.take_any({"wb", "cg", "cs", "wt"});
  decode_address(d, d.operand(0), instruction.space, instruction, 0);
  for (int i = 1; const Operand& value : d.elements(1, instruction.count))
    instruction.sources[i++] = d.low_bits(value, type.bits);
  instruction.execute = by_element({Type::Kind::Bits, type.bits}, [&]<typename T>() -> Execute {
    using Bits = std::make_unsigned_t<T>;
    if constexpr (sizeof(T) < 8)
      if (instruction.count == 4) return store<Bits, 4>;
    return instruction.count == 1 ? store<Bits, 1> : store<Bits, 2>;
  });
  d.add(instruction);
}

void decode_atomic(Decoder& d) {
  Type type{};
  Instruction instruction = start_access(d, type);
  const int operation = d.take_any({"add", "min", "max", "and", "or", "xor", "exch", "cas"});
  Decoder::expect(operation >= 0 && type.is_integer() && type.bits >= 32 && instruction.count == 1);
  const int first = d.opcode() == "atom" ? 1 : 0;
  instruction.results[0] = first == 1 ? d.result(d.operand(0), type.bits) : d.temporary(type.bits);
  decode_address(d, d.operand(first), instruction.space, instruction, 0);
  instruction.sources[2] = instruction.sources[1] = d.source(d.operand(first + 1), type.bits);
  if (static_cast<Atomic>(operation) == Atomic::CompareAndSwap)
    instruction.sources[2] = d.source(d.operand(first + 2), type.bits);
  instruction.immediates[1] = operation;
  if (type.bits == 32)
    instruction.execute = type.is_signed() ? atomic<int32_t> : atomic<uint32_t>;
  else
    instruction.execute = type.is_signed() ? atomic<int64_t> : atomic<uint64_t>;
  d.add(instruction);
}

}  // namespace

Request request_of(const Instruction& instruction, int index, Space space, const Block& block,
                   const Warp& warp, Lanes lanes) {
  Request request;
  request.warp = warp.number;
  request.lanes = lanes;
  request.bytes = instruction.bytes;
  const uint64_t offset = instruction.immediates[index];
  const auto* narrow = warp.at(instruction.sources[index]);
  const auto* wide = warp.at<uint64_t>(instruction.sources[index]);
  if (space == Space::Shared || space == Space::Local) {
    for (int lane = 0; lane < kLanes; ++lane)
      request.addresses[lane] = narrow[lane] + static_cast<uint32_t>(offset);
  } else {
    for (int lane = 0; lane < kLanes; ++lane) request.addresses[lane] = wide[lane] + offset;
  }
  uint64_t all = 0;
  for (const uint64_t address : request.addresses) all |= address;
  if ((all & (request.bytes - 1)) != 0)
    for_lanes(lanes, [&](int lane) {
      if ((request.addresses[lane] & (request.bytes - 1)) != 0)
        fail(CUDA_ERROR_MISALIGNED_ADDRESS, "lane {} is misaligned: {} bytes at {:#x}", lane,
             request.bytes, request.addresses[lane]);
    });
  if (block.conditions.profile != nullptr && space != Space::Local)
    block.conditions.profile->count(instruction, space, request);
  return request;
}

void decode_address(Decoder& d, const Operand& address, Space space, Instruction& instruction,
                    int index) {
  Decoder::expect(address.is_address && space != Space::Parameter, "expected an address");
  const int bits = space == Space::Shared || space == Space::Local ? 32 : 64;
  instruction.sources[index] =
      address.form == Form::Number ? d.constant(0, bits) : d.low_bits(address, bits);
  instruction.immediates[index] = static_cast<int64_t>(address.value);
  int& smallest = d.kernel().smallest_shared_access;
  if (space == Space::Shared) smallest = std::min<int>(smallest, instruction.bytes);
}

bool decode_access(Decoder& d) {
  if (d.opcode() == "ld")
    decode_load(d);
  else if (d.opcode() == "st")
    decode_store(d);
  else if (d.opcode() == "atom" || d.opcode() == "red")
    decode_atomic(d);
  else if (d.opcode() == "membar" || d.opcode() == "fence")
    decode_fence(d);
  else
    return false;
  return true;
}

}  // namespace onnxc::cuda_double
