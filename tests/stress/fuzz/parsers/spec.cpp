// Input specs, one to a line, after a byte that gives the type that the model wants.
//
// They are read in a folder of their own, which holds a.npy (three arrays) and a.bin (64 bytes).
#include "base/tensor/spec.h"

#include <cstdlib>
#include <filesystem>
#include <string>

#include "base/support/text.h"
#include "base/tensor/npy.h"
#include "fuzzer.h"

namespace onnxc::fuzz {
namespace {

namespace fs = std::filesystem;

class WorkingFolder {
 public:
  WorkingFolder() : path_(fs::temp_directory_path() / "onnxc-fuzz-XXXXXX") {
    ONNXC_CHECK(::mkdtemp(path_.data()) != nullptr);
    write_file(path_ + "/a.npy", to_npy(Tensor::of_floats(DType::F32, {2}, {1, 2})) +
                                     to_npy(Tensor::of_integers(DType::I8, {}, {3})) +
                                     to_npy(Tensor::of_strings({1}, {"four"})));
    write_file(path_ + "/a.bin", std::string(64, '\x7f'));
  }
  WorkingFolder(const WorkingFolder&) = delete;
  WorkingFolder& operator=(const WorkingFolder&) = delete;
  ~WorkingFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

// libFuzzer's own relative paths must keep their meaning between inputs.
class Visit {
 public:
  explicit Visit(const std::string& folder) { fs::current_path(folder); }
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit() {
    std::error_code ignored;
    fs::current_path(home_, ignored);
  }

 private:
  fs::path home_ = fs::current_path();
};

// Integers must read back as they are printed.
void check_printing(const Tensor& tensor) {
  constexpr int64_t kMaxPrinted = 256;
  const std::string text = to_spec(tensor, kMaxPrinted);
  if (tensor.size() > kMaxPrinted || !is_integer(tensor.dtype())) return;
  std::vector<std::optional<Tensor>> again;
  try {
    again = SpecReader().read(text, tensor.dtype());
  } catch (const Error& error) {
    throw InternalError(error.what());
  }
  ONNXC_CHECK(again.size() == 1 && again[0] && to_spec(*again[0], kMaxPrinted) == text);
}

}  // namespace

void parse(std::string_view input) {
  static const WorkingFolder kFolder;
  if (input.empty() || input.find('/') != std::string_view::npos) return;  // No other files.
  const Visit visit(kFolder.path());
  const std::optional<DType> wanted = dtype_from_onnx(input.front());
  SpecReader reader;
  for (const std::string_view spec : split(input.substr(1), "\n"))
    for (const std::optional<Tensor>& value : reader.read(spec, wanted))
      if (value) check_printing(*value);
  reader.finish();
}

}  // namespace onnxc::fuzz
