#include "tools/inputs/census.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/tensor/rows.h"

namespace onnxc::tools {
namespace {

void count(const RuntimeValue& value, Census& census) {
  if (!value.is_tensor()) {
    for (const RuntimeValue& item : value.items().subspan(value.is(Container::Map) ? 1 : 0))
      count(item, census);
    return;
  }
  const Tensor& tensor = value.tensor();
  census.elements += tensor.size();
  if (!is_float(tensor.dtype())) return;
  std::vector<double> row;
  for (int64_t first = 0; first < tensor.size(); first += std::ssize(row)) {
    row.resize(std::min<int64_t>(tensor.size() - first, 4096));
    read_row(tensor, first, row);
    for (const double element : row) {
      census.nans += std::isnan(element) ? 1 : 0;
      census.infinities += std::isinf(element) ? 1 : 0;
    }
  }
}

}  // namespace

Census census_of(const RuntimeValue& value) {
  Census census;
  count(value, census);
  return census;
}

}  // namespace onnxc::tools
