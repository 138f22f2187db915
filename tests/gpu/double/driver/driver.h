// The driver's state, and what every call into it goes through. One lock guards all of it.
#pragma once

#include <cuda.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "driver/settings.h"
#include "ptx/fault.h"
#include "ptx/launch.h"

namespace onnxc::cuda_double {

inline constexpr int kDefaultSharedBytes = 48 << 10;
inline constexpr Extents kMaxGrid = {0x7FFFFFFF, 65535, 65535};
inline constexpr Extents kMaxBlock = {1024, 1024, 64};

struct Context;
struct Stream;

struct Function {
  Context* context;
  std::shared_ptr<const Module> module;
  const Kernel* kernel;
  int max_dynamic_shared_bytes;
  bool is_loaded = true;
};

struct LoadedModule {
  Context* context;
  std::map<std::string, CUfunction> functions;
};

// A launch, a copy or a memset.
struct Task {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  std::function<void()> run;
};

// Something on a stream. It runs only once the host waits for it, or for later work that does.
struct Work {
  Context* context;
  std::function<void()> run;
  std::vector<std::shared_ptr<Work>> after;
  bool is_done = false;
  bool was_polled = false;
  int64_t time = 0;  // How much work had been done with it.
};

struct Graph {
  struct Node {
    CUgraphNode handle;
    Task task;
    std::vector<size_t> after;
  };
  std::vector<Node> nodes;
  CUgraph origin = nullptr;  // For an executable's copy.
};

struct Executable {
  Context* context;
  Graph graph;
  std::shared_ptr<Work> last;
};

struct Capture {
  Stream* origin;
  CUstreamCaptureMode mode;
  std::thread::id thread;
  Graph graph;
  bool is_invalidated = false;
  bool has_ended = false;
};

// A point on a stream, or in a capture.
struct Position {
  std::shared_ptr<Work> work;
  std::shared_ptr<Capture> capture;
  std::vector<size_t> nodes;
};

struct Stream {
  Context* context = nullptr;
  bool is_blocking = true;  // Whether it and the legacy stream wait for each other.
  Position end;
};

struct Event {
  Context* context;
  bool is_timed;
  Position position;
};

// A card's primary context.
struct Context {
  int device = 0;
  int references = 0;
  CUresult sticky = CUDA_SUCCESS;
  Stream legacy;
  std::map<std::thread::id, Stream> per_thread;
  std::vector<std::shared_ptr<Work>> queued;
};

void* new_handle();  // Never the same twice.

template <typename Handle, typename Object>
struct Handles {
  Handle add(Object object) {
    const auto handle = static_cast<Handle>(new_handle());
    live[handle] = std::make_shared<Object>(std::move(object));
    return handle;
  }
  const std::shared_ptr<Object>& operator[](Handle handle) const {
    const auto found = live.find(handle);
    require(found != live.end(), CUDA_ERROR_INVALID_HANDLE, "the handle is unknown or destroyed");
    return found->second;
  }
  void remove(Handle handle) {
    (*this)[handle];
    live.erase(handle);
  }

  std::map<Handle, std::shared_ptr<Object>> live;
};

struct Driver {
  std::recursive_mutex lock;
  Settings settings;
  bool is_initialised = false;
  int64_t calls_towards_failure = 0;
  int64_t clock = 0;
  std::string last_message;
  std::map<std::string, int64_t> counts;
  std::map<std::pair<std::shared_ptr<const Module>, const Kernel*>, Profile> profiles;

  Memory memory;
  std::map<int, Context> contexts;
  Handles<CUmodule, LoadedModule> modules;
  Handles<CUfunction, Function> functions;
  Handles<CUstream, Stream> streams;
  Handles<CUevent, Event> events;
  Handles<CUgraph, Graph> graphs;
  Handles<CUgraphExec, Executable> executables;
};

Driver& driver();
void report(std::string_view where, const Fault& fault);

// What a call needs. A context must be current on the calling thread, and free of sticky errors.
enum class Needs : uint8_t { Nothing, Init, Context };

// Checks the needs, counts the call, fails it if that was asked for, and turns a Fault into its
// code. `body` returns the errors that are no misuse, and those are not reported.
CUresult enter(std::string_view function, Needs needs, const std::function<CUresult()>& body);

template <typename Body>
CUresult call(const char* function, Needs needs, const Body& body) {
  return enter(function, needs, [&] {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return CUDA_SUCCESS;
    } else {
      return body();
    }
  });
}

template <typename T>
T& out(T* pointer) {
  require(pointer != nullptr, CUDA_ERROR_INVALID_VALUE, "a pointer is null");
  return *pointer;
}

// ---- contexts.cpp
Context& current_context();
CUcontext handle_of(Context& context);

// ---- streams.cpp
Stream& stream_of(CUstream handle);
std::vector<Stream*> streams_of(Context& context);
// Onto the stream, or into its capture.
void submit(Stream& stream, Task task, std::shared_ptr<Work> also_after = nullptr);
void finish(const std::shared_ptr<Work>& work);
// These give the sticky error.
CUresult synchronize(Stream& stream);
CUresult synchronize(Context& context);

// ---- captures.cpp
[[noreturn]] void break_capture(Capture& capture, CUresult code, const char* why);
// For calls that a replay would miss, such as those that allocate.
void forbid_during_capture();

// ---- modules.cpp
Task kernel_task(CUfunction handle, const Extents& grid, const Extents& threads,
                 unsigned shared_bytes, void** parameters, void** extra);

}  // namespace onnxc::cuda_double
