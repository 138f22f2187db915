// What names a program in the cache: a digest of all that went into it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/session/options.h"
#include "frontend/onnx/model_files.h"

namespace onnxc::api {

using Digest = std::array<uint64_t, 2>;
using Secret = std::array<std::byte, 192>;

// XXH3, at the speed of memory. It is no cryptographic hash, so it is keyed with a secret: the
// maker of one model should not be able to give it the digest of another.
// Where one part ends and the next begins counts too.
Digest digest(const Secret& secret, const std::vector<std::span<const std::byte>>& parts);

// This build of onnxc, the target and the options, as text. None if the compile must really take
// place, as for a dump, or if this build cannot be told from others.
std::optional<std::string> describe_compile(const Options& options);

Digest cache_key(const Secret& secret, const std::string& description,
                 const onnx::ModelFiles& source);

// A digest of the files as they are now. None if one was cut short, and would now end the
// process that read it.
std::optional<Digest> fingerprint(const onnx::ModelFiles& source);

}  // namespace onnxc::api
