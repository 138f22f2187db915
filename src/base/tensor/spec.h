// Values on the command line, as iree-run-module writes them.
//
//   2x2xf32=1 2 3 4    2x2xf32=7    2x2xf32    f32=3.5     values; one for all; zeros; rank 0
//   2x2xf32=@a.bin     2x2xf32=+a.bin                      raw bytes: from the start; the next ones
//   @a.npy             +a.npy       *a.npy                 the first array; the next; all the rest
//   (null)             (ignored)                           no value
//
// Types have IREE's names ("ui8", "i1") or onnxc's ("u8", "bool").
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/support/file.h"
#include "base/tensor/tensor.h"

namespace onnxc::inline base {

// Remembers how far each file has been read. Throws Kind::BadInput, or an error about a file.
class SpecReader {
 public:
  // One value, except that "*a.npy" gives any number. `wanted` is the type that the model has in
  // this place: it settles the sign of "i8" and the meaning of "*8", and converts nothing.
  std::vector<std::optional<Tensor>> read(std::string_view spec, std::optional<DType> wanted);

  // Refuses raw bytes that no spec has read: they mean that a shape or a type is wrong.
  void finish() const;

 private:
  struct RawFile {
    std::shared_ptr<const MappedFile> file;
    int64_t position = 0;
    int64_t furthest = 0;
  };
  struct ArrayFile {
    std::vector<Tensor> arrays;
    size_t position = 0;
  };

  std::vector<std::optional<Tensor>> read_arrays(std::string_view spec);
  Tensor read_raw(std::string_view source, DType dtype, Extents extents);

  std::map<std::string, RawFile> raw_files_;
  std::map<std::string, ArrayFile> array_files_;
};

// "2x2xf32=[1 2][3 4]", with "..." in place of the elements after `max_elements`.
std::string to_spec(const Tensor& tensor, int64_t max_elements);
std::string format_spec_element(const Tensor& tensor, int64_t index);

}  // namespace onnxc::inline base
