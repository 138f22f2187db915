#include "runtime/exec/imports.h"

#include <array>
#include <cmath>

namespace onnxc::runtime {
namespace {

constexpr ImportFunction function_of(Import which) {
  switch (which) {
    case Import::Exp:
      return [](double x, double) { return std::exp(x); };
    case Import::Expm1:
      return [](double x, double) { return std::expm1(x); };
    case Import::Log:
      return [](double x, double) { return std::log(x); };
    case Import::Log1p:
      return [](double x, double) { return std::log1p(x); };
    case Import::Tanh:
      return [](double x, double) { return std::tanh(x); };
    case Import::Erf:
      return [](double x, double) { return std::erf(x); };
    case Import::Sin:
      return [](double x, double) { return std::sin(x); };
    case Import::Cos:
      return [](double x, double) { return std::cos(x); };
    case Import::Tan:
      return [](double x, double) { return std::tan(x); };
    case Import::Asin:
      return [](double x, double) { return std::asin(x); };
    case Import::Acos:
      return [](double x, double) { return std::acos(x); };
    case Import::Atan:
      return [](double x, double) { return std::atan(x); };
    case Import::Sinh:
      return [](double x, double) { return std::sinh(x); };
    case Import::Cosh:
      return [](double x, double) { return std::cosh(x); };
    case Import::Asinh:
      return [](double x, double) { return std::asinh(x); };
    case Import::Acosh:
      return [](double x, double) { return std::acosh(x); };
    case Import::Atanh:
      return [](double x, double) { return std::atanh(x); };
    case Import::Pow:
      return [](double x, double y) { return std::pow(x, y); };
    case Import::Fmod:
      return [](double x, double y) { return std::fmod(x, y); };
  }
  return nullptr;
}

constexpr auto kImports = [] {
  std::array<ImportFunction, kImportCount> table{};
  for (int i = 0; i < kImportCount; ++i) table[i] = function_of(static_cast<Import>(i));
  return table;
}();

}  // namespace

const ImportFunction* import_table() { return kImports.data(); }

}  // namespace onnxc::runtime
