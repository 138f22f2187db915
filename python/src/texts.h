// Between Python's str and a model's bytes, which need not be UTF-8. Nothing is lost either way.
#pragma once

#include <nanobind/nanobind.h>

#include <string>
#include <string_view>

namespace onnxc::python {

namespace nb = nanobind;

inline nb::object checked(PyObject* made) {
  if (made == nullptr) throw nb::python_error();
  return nb::steal(made);
}

inline nb::object to_str(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape"));
}

// Of a str or of bytes.
inline std::string to_text(nb::handle text) {
  Py_ssize_t size = 0;
  if (PyUnicode_Check(text.ptr()) != 0) {
    if (const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) return {data, data + size};
    PyErr_Clear();
    return to_text(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
  }
  char* data = nullptr;
  if (PyBytes_AsStringAndSize(text.ptr(), &data, &size) != 0) throw nb::python_error();
  return {data, data + size};
}

}  // namespace onnxc::python
