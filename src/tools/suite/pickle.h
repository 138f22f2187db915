// Reads a pickle as plain data. Nothing is ever called: a call stays a record of what it would
// call.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace onnxc::tools::suite {

struct Pickle {
  struct Object {
    enum class Is : uint8_t {
      Other,  // None or a float.
      Integer,
      Text,
      Global,      // `text` is "module.name".
      List,        // Or a tuple.
      Dict,        // Keys and values take turns.
      Call,        // What is called, the tuple of arguments, and then as for a Dict.
      Persistent,  // Its one item is the id of something outside.
    };
    Is is = Is::Other;
    int64_t integer = 0;
    std::string text;
    std::vector<size_t> items;  // Places in `objects`. They may form cycles.
  };

  std::vector<Object> objects;
  size_t root = 0;
};

// Takes those opcodes of protocol 2 that PyTorch writes. Throws Kind::BadTensorFile.
Pickle read_pickle(std::string_view bytes);

}  // namespace onnxc::tools::suite
