#include "frontend/onnx/weights.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>

#include "base/support/interruption.h"

namespace onnxc::frontend::onnx {
namespace {

using Change = std::function<void(Tensor&)>;

void change_in(Graph& graph, const Change& change);

void change_in(std::vector<Attribute>& attributes, const Change& change) {
  for (Attribute& attribute : attributes) {
    for (Tensor& tensor : attribute.tensors) change(tensor);
    for (std::shared_ptr<const Graph>& body : attribute.graphs) {
      auto copy = std::make_shared<Graph>(*body);
      change_in(*copy, change);
      body = std::move(copy);
    }
  }
}

void change_in(Graph& graph, const Change& change) {
  for (auto& [name, tensor] : graph.initializers) change(tensor);
  for (Node& node : graph.nodes) change_in(node.attributes, change);
}

constexpr uint64_t kLeastBytesForFile = uint64_t{1} << 20;

// A write past the limit on file size would raise a signal.
bool has_room(const char* folder, uint64_t bytes) {
  struct statvfs disk = {};
  rlimit limit = {};
  return ::statvfs(folder, &disk) == 0 && bytes <= disk.f_bavail * disk.f_frsize / 2 &&
         ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes <= limit.rlim_cur;
}

// A mapping of the tensors' bytes, one after another. Null if the folder cannot take them.
std::shared_ptr<const void> try_to_store(const char* folder, const std::vector<Tensor>& tensors,
                                         uint64_t bytes) {
  if (folder == nullptr || !has_room(folder, bytes)) return nullptr;
  const int descriptor = ::open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR);
  const std::unique_ptr<FILE, int (*)(FILE*)> file(::fdopen(descriptor, "w"), std::fclose);
  if (!file) return nullptr;
  for (const Tensor& tensor : tensors) {
    check_interruption();
    if (tensor.size() > 0 && std::fwrite(tensor.bytes(), tensor.byte_size(), 1, file.get()) != 1)
      return nullptr;
  }
  if (std::fflush(file.get()) != 0) return nullptr;
  void* mapping = ::mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (mapping == MAP_FAILED) return nullptr;
  return {mapping, [bytes](void* address) { ::munmap(address, bytes); }};
}

}  // namespace

void change_weights(Model& model, const Change& change) {
  const Change unless_strings = [&](Tensor& tensor) {
    if (tensor.dtype() != DType::String) change(tensor);
  };
  change_in(model.graph, unless_strings);
  for (Function& function : model.functions) {
    change_in(function.defaults, unless_strings);
    for (Node& node : function.nodes) change_in(node.attributes, unless_strings);
  }
}

Model with_own_weights(Model model) {
  std::vector<Tensor> tensors;
  uint64_t bytes = 0;
  change_weights(model, [&](Tensor& tensor) { bytes += tensors.emplace_back(tensor).byte_size(); });

  std::shared_ptr<const void> stored;
  // /var/tmp comes before /tmp, which is often in memory.
  const char* const chosen = ::secure_getenv("TMPDIR");
  for (const char* folder : {chosen, "/var/tmp", "/tmp"})
    if (!stored && bytes >= kLeastBytesForFile) stored = try_to_store(folder, tensors, bytes);

  const auto* next = static_cast<const std::byte*>(stored.get());
  change_weights(model, [&](Tensor& tensor) {
    tensor =
        stored ? Tensor::borrow(tensor.dtype(), tensor.extents(), next, stored) : tensor.copy();
    if (stored) next += tensor.byte_size();
  });
  return model;
}

}  // namespace onnxc::frontend::onnx
