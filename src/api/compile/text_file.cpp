#include "api/compile/text_file.h"

#include <fmt/core.h>
#include <rapidjson/encodedstream.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>
#include <string_view>

#include "base/support/file.h"

namespace onnxc::api {

std::string read_text_file(const std::string& path) {
  const auto file = MappedFile::read(path);
  // The library looks at four bytes, and an empty file may be just a mark of two.
  const std::string padded = std::string(file->text()).append(2, '\0');
  rapidjson::MemoryStream bytes(padded.data(), padded.size());
  rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream> characters(bytes);
  using ToUtf8 = rapidjson::Transcoder<rapidjson::AutoUTF<unsigned>, rapidjson::UTF8<>>;
  rapidjson::StringBuffer text;
  bool is_valid = true;
  while (is_valid && characters.Peek() != 0) is_valid = ToUtf8::Transcode(characters, text);
  const std::string_view read(text.GetString(), text.GetSize());
  if (is_valid && bytes.Tell() > file->text().size()) return std::string(read);
  throw Error(
      {.kind = Kind::FileUnreadable,
       .message = fmt::format("cannot read '{}': its line {} is not text in UTF-8 or UTF-16", path,
                              1 + std::count(read.begin(), read.end(), '\n')),
       .advice = "Save it as UTF-8."});
}

}  // namespace onnxc::api
