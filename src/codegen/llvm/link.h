// Turns an ELF object that holds one function into bytes that run from any 4096-byte boundary.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace onnxc::codegen {

// Appends the object's code and constants to `blob`, and returns where its function starts.
// Writable data, a symbol from outside or an unknown relocation is an InternalError.
int64_t link_object(std::string_view object, std::vector<std::byte>& blob);

}  // namespace onnxc::codegen
