// Rounds weights so that an x86 without a dot product of bytes multiplies them quickly and exactly.
//
// Take each aligned run of 16 along the depth, or along a tap's channels. Among its elements 0, 1,
// 4, 5, 8, 9, 12 and 13, and among the others, those of one sign add up to at most 128 in
// magnitude. So four results of `vpmaddubsw` can be added in 16 bits. That leaves about 7 bits.
#pragma once

#include <cstdint>
#include <span>

namespace onnxc::opt {

// The finite `weights` of one column are [channel][tap]. Returns their scale, `least_scale` or
// more, and leaves in `weights` what the integers stand for.
float round_to_int7(std::span<float> weights, int64_t taps, float least_scale, int8_t* values);

}  // namespace onnxc::opt
