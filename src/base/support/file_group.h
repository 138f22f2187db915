// Writes several files, all of them or none.
#pragma once

#include <list>
#include <string>
#include <string_view>

#include "base/support/file.h"

namespace onnxc::inline base {

// Without a commit that succeeds, every path stays as it was, but for devices and pipes.
// All members throw Kind::WriteFailed.
class FileGroup {
 public:
  // Write it before the next one is added. Of two with one path, the later stays.
  AtomicFile& add(const std::string& path);
  void write(const std::string& path, std::string_view contents);
  void commit();

 private:
  std::list<AtomicFile> files_;
};

}  // namespace onnxc::inline base
