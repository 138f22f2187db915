#include "cli/inputs.h"

#include <algorithm>
#include <utility>

#include "cli/value_reader.h"

namespace onnxc::cli {
namespace {

void read_specs(InputBinder& binder, std::span<const std::string> specs) {
  ValueReader reader;
  for (const std::string& spec : specs) {
    const InputSlot& slot = binder.next_slot(spec);
    for (std::optional<Datum>& value : reader.read(spec, slot.containers, slot.dtype))
      binder.bind(binder.next_slot(spec), std::move(value));
  }
  reader.finish();
}

}  // namespace

std::vector<GivenInputs> read_inputs(const Arguments& arguments, std::span<const InputSlot> slots) {
  const std::vector<std::string>& folders = arguments.inputs_folders;
  std::vector<GivenInputs> sets;
  for (size_t i = 0; i < std::max<size_t>(folders.size(), 1); ++i) {
    InputBinder binder(slots);
    if (!folders.empty() && !folders[i].empty()) binder.read_folder(folders[i]);
    read_specs(binder, arguments.input_specs);
    sets.push_back(binder.given());
  }
  return sets;
}

}  // namespace onnxc::cli
