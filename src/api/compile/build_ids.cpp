#include "api/compile/build_ids.h"

#include <link.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include "base/support/checked.h"

namespace onnxc::api {
namespace {

std::string_view build_id_in(std::string_view notes, int64_t alignment) {
  ElfW(Nhdr) note;
  while (notes.size() >= sizeof(note)) {
    std::memcpy(&note, notes.data(), sizeof(note));
    const size_t value = round_up(sizeof(note) + note.n_namesz, alignment);
    if (value + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof(note)).starts_with(ELF_NOTE_GNU))
      return notes.substr(value, note.n_descsz);
    notes.remove_prefix(std::min<size_t>(round_up(value + note.n_descsz, alignment), notes.size()));
  }
  return {};
}

}  // namespace

std::vector<std::string> build_ids() {
  const auto visit = [](dl_phdr_info* object, size_t, void* ids) {
    const auto here = reinterpret_cast<uintptr_t>(&build_id_in);
    bool counts = std::string_view(object->dlpi_name).find("libLLVM") != std::string_view::npos;
    std::string_view id;
    for (const ElfW(Phdr) & segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      const uintptr_t start = object->dlpi_addr + segment.p_vaddr;
      if (segment.p_type == PT_LOAD && here - start < segment.p_memsz) counts = true;
      if (segment.p_type != PT_NOTE || !id.empty()) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
      const std::string_view notes(reinterpret_cast<const char*>(start), segment.p_memsz);
      id = build_id_in(notes, segment.p_align == 8 ? 8 : 4);
    }
    if (counts) static_cast<std::vector<std::string>*>(ids)->emplace_back(id);
    return 0;
  };
  std::vector<std::string> ids;
  dl_iterate_phdr(visit, &ids);
  return ids;
}

}  // namespace onnxc::api
