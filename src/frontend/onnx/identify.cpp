#include "frontend/onnx/identify.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string>

#include "base/support/diagnostic.h"
#include "frontend/onnx/schema.h"
#include "frontend/onnx/wire.h"

namespace onnxc::frontend::onnx {
namespace {

struct Lookalike {
  std::string_view start;
  std::string_view name;
  std::string_view advice;
};

constexpr auto kLookalikes = std::to_array<Lookalike>({
    {kLfsPointerStart, "a Git LFS pointer", kLfsAdvice},
    {"<", "an HTML page", "download the file itself, not the page that shows it"},
    {"PK\x03\x04", "a zip archive", "unpack it; if it is a PyTorch checkpoint, export it to ONNX"},
    {"\x1f\x8b", "a gzip archive", "unpack it first"},
    {"\x89OXC\r\n\x1a\n", "a compiled onnxc program",
     "a program is native code: if you trust it, give it a name that ends in .oxc"},
});

void refuse_lookalikes(std::string_view bytes) {
  constexpr std::string_view kBeforeText = " \t\r\n\ufeff";
  bytes.remove_prefix(std::min(bytes.find_first_not_of(kBeforeText), bytes.size()));
  for (const Lookalike& lookalike : kLookalikes) {
    if (!bytes.starts_with(lookalike.start)) continue;
    throw Error({.kind = Kind::NotOnnx,
                 .message = fmt::format("it is {}, not an ONNX model", lookalike.name),
                 .advice = std::string(lookalike.advice)});
  }
}

[[noreturn]] void fail_not_onnx() { throw Error(Kind::NotOnnx, "it is not an ONNX model"); }

[[noreturn]] void fail_damaged(std::string message) {
  throw Error({.kind = Kind::DamagedModel,
               .message = std::move(message),
               .advice = "download or export the model again"});
}

// Other protobuf files, such as ONNX's tensors and TensorFlow's models, differ in these fields.
bool fits_model(const FieldReader& field) {
  if (field.number() == ModelField::kIrVersion) return field.encoding() == Encoding::Varint;
  const bool holds_bytes = field.number() == ModelField::kProducer ||
                           field.number() == ModelField::kGraph ||
                           field.number() == ModelField::kOpset;
  return !holds_bytes || field.encoding() == Encoding::Bytes;
}

}  // namespace

void require_model(std::string_view bytes) {
  if (bytes.empty()) throw Error(Kind::NotOnnx, "it is empty");
  refuse_lookalikes(bytes);

  bool has_graph = false;
  WireError error = WireError::None;
  for (FieldReader field(bytes); !field.at_end();) {
    error = field.try_next();
    if (error != WireError::None) break;
    if (!fits_model(field)) fail_not_onnx();
    has_graph = has_graph || field.number() == ModelField::kGraph;
  }
  if (error == WireError::None && has_graph) return;

  constexpr char kIrVersionKey = ModelField::kIrVersion << 3;  // Exporters write it first.
  if (bytes.front() != kIrVersionKey) fail_not_onnx();
  if (error == WireError::Malformed) fail_damaged("it is damaged: a field is not valid protobuf");
  fail_damaged(fmt::format("it is truncated: it ends after {} bytes, {}", bytes.size(),
                           error == WireError::CutShort ? "inside a field" : "before the graph"));
}

}  // namespace onnxc::frontend::onnx
