// Between Python's lists, pairs and paths, and C++'s.
#pragma once

#include <string>
#include <vector>

#include "api/session/settings.h"
#include "texts.h"

namespace onnxc::python {

template <class Items, class Convert>
nb::list list_of(const Items& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

inline std::vector<std::string> to_texts(nb::handle items) {
  std::vector<std::string> texts;
  for (const nb::handle item : items) texts.push_back(to_text(item));
  return texts;
}

inline api::Settings to_settings(nb::handle pairs) {
  api::Settings settings;
  for (const nb::handle pair : pairs) settings.push_back({to_text(pair[0]), to_text(pair[1])});
  return settings;
}

inline std::string to_path(nb::handle path) {
  PyObject* encoded = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&encoded)) == 0)
    throw nb::python_error();
  return to_text(nb::steal(encoded));
}

}  // namespace onnxc::python
