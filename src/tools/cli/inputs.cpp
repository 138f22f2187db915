#include "tools/cli/inputs.h"

#include <algorithm>
#include <utility>

#include "tools/cli/value_reader.h"
#include "tools/suite/folders.h"
#include "tools/suite/npz_file.h"

namespace onnxc::tools::cli {
namespace {

void read_specs(InputBinder& binder, std::span<const InputSlot> slots,
                std::span<const std::string> specs) {
  ValueReader reader;
  for (const std::string& spec : specs) {
    if (spec.find_first_of("@*") == 0 && spec.ends_with(".npz")) {
      suite::bind_npz(spec.substr(1), slots, binder);
      continue;
    }
    const InputSlot& slot = binder.next_slot(spec);
    for (std::optional<RuntimeValue>& value : reader.read(spec, slot.containers, slot.dtype))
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
    const std::string source = folders.empty() ? "" : folders[i];
    if (source.ends_with(".npz") && !suite::is_folder(source)) {
      suite::bind_npz(source, slots, binder);
    } else if (!source.empty()) {
      binder.read_folder(source);
    }
    read_specs(binder, slots, arguments.input_specs);
    sets.push_back(binder.given());
  }
  return sets;
}

}  // namespace onnxc::tools::cli
