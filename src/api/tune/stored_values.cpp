#include "api/tune/stored_values.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <utility>

#include "base/support/diagnostic.h"

namespace onnxc::api::tuning {
namespace {

constexpr int64_t kMostBytesInMemory = int64_t{4} << 20;

std::string temporary_folder() { return environment_variable("TMPDIR", "/tmp"); }

[[noreturn]] void fail() {
  const std::string cause = last_error();
  throw Error({.kind = Kind::WriteFailed,
               .message = fmt::format("cannot keep samples and their outputs in '{}': {}",
                                      temporary_folder(), cause),
               .advice = "Set TMPDIR to a folder that has room."});
}

// Calls pread or pwrite until all is done.
template <class Call, class Byte>
void transfer(Call call, int file, Byte* bytes, int64_t count, int64_t offset) {
  for (int64_t done = 0; done < count;) {
    const ssize_t moved = call(file, bytes + done, count - done, offset + done);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) fail();
    done += moved;
  }
}

}  // namespace

void StoredValues::add(const std::vector<RuntimeValue>& values) {
  std::vector<Entry>& entries = samples_.emplace_back();
  for (const RuntimeValue& value : values) {
    const bool is_plain = value.is_tensor() && value.tensor().dtype() != DType::String;
    const int64_t bytes = is_plain ? value.tensor().byte_size() : 0;
    if (bytes_in_memory_ + bytes <= kMostBytesInMemory) {
      bytes_in_memory_ += bytes;
      entries.push_back({value});
    } else {
      const Tensor& tensor = value.tensor();
      entries.push_back({{}, write(tensor), tensor.dtype(), tensor.extents()});
    }
  }
}

int64_t StoredValues::write(const Tensor& tensor) {
  if (!file_) {
    std::string path = temporary_folder() + "/onnxc-tune-XXXXXX";
    if (!file_.emplace(::mkostemp(path.data(), O_CLOEXEC))) fail();
    ::unlink(path.c_str());
  }
  transfer(::pwrite, file_->number(), tensor.bytes(), tensor.byte_size(), file_bytes_);
  return std::exchange(file_bytes_, file_bytes_ + tensor.byte_size());
}

std::vector<RuntimeValue> StoredValues::at(size_t sample) const {
  std::vector<RuntimeValue> values;
  for (const Entry& entry : samples_.at(sample)) {
    if (!entry.offset) {
      values.push_back(entry.value);
      continue;
    }
    Tensor tensor = Tensor::uninitialized(entry.dtype, entry.extents);
    transfer(::pread, file_->number(), tensor.mutable_bytes(), tensor.byte_size(), *entry.offset);
    values.emplace_back(std::move(tensor));
  }
  return values;
}

}  // namespace onnxc::api::tuning
