// Streams and events. Work runs as late as the rules allow.
#include <algorithm>

#include "driver/driver.h"

namespace onnxc::cuda_double {
namespace {

void run(Work& work) {
  Context& context = *work.context;
  try {
    if (work.run && context.sticky == CUDA_SUCCESS) work.run();
  } catch (const Fault& fault) {
    report("on the card", fault);
    context.sticky = fault.code;
  }
  work = {.context = &context, .is_done = true, .time = ++driver().clock};
}

// The first poll finds it busy, and the second done.
CUresult poll(const std::shared_ptr<Work>& work) {
  if (work && !work->is_done && !std::exchange(work->was_polled, true)) return CUDA_ERROR_NOT_READY;
  finish(work);
  return work ? work->context->sticky : CUDA_SUCCESS;
}

const std::shared_ptr<Work>& work_of(const Stream& stream) {
  if (stream.end.capture)
    break_capture(*stream.end.capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                  "the stream is capturing");
  return stream.end.work;
}

const std::shared_ptr<Work>& work_of(CUevent handle) {
  const Position& position = driver().events[handle]->position;
  if (position.capture)
    break_capture(*position.capture, CUDA_ERROR_CAPTURED_EVENT, "it was recorded in a capture");
  return position.work;
}

void wait_in_capture(Stream& stream, const Position& position) {
  Position& end = stream.end;
  if (!position.capture || position.capture->has_ended)
    break_capture(end.capture ? *end.capture : *position.capture,
                  CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "the event is not of the stream's capture");
  if (end.capture && end.capture != position.capture)
    break_capture(*end.capture, CUDA_ERROR_STREAM_CAPTURE_MERGE, "two captures would merge");
  if (&stream == &stream.context->legacy)
    break_capture(*position.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                  "the legacy stream cannot join a capture");
  end.capture = position.capture;
  end.nodes.insert(end.nodes.end(), position.nodes.begin(), position.nodes.end());
}

CUresult elapsed_time(float* milliseconds, CUevent start, CUevent end) {
  for (CUevent each : {start, end}) {
    require(driver().events[each]->is_timed && work_of(each), CUDA_ERROR_INVALID_HANDLE,
            "an event is not timed, or was never recorded");
    if (!work_of(each)->is_done) return CUDA_ERROR_NOT_READY;
  }
  out(milliseconds) = 0.001F * (work_of(end)->time - work_of(start)->time);
  return CUDA_SUCCESS;
}

}  // namespace

Stream& stream_of(CUstream handle) {
  Context& context = current_context();
  // NOLINTBEGIN(performance-no-int-to-ptr)
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return context.legacy;
  if (handle == CU_STREAM_PER_THREAD)
    return context.per_thread.try_emplace(std::this_thread::get_id(), Stream{&context})
        .first->second;
  // NOLINTEND(performance-no-int-to-ptr)
  return *driver().streams[handle];
}

std::vector<Stream*> streams_of(Context& context) {
  std::vector<Stream*> streams = {&context.legacy};
  for (auto& [thread, stream] : context.per_thread) streams.push_back(&stream);
  for (auto& [handle, stream] : driver().streams.live)
    if (stream->context == &context) streams.push_back(stream.get());
  return streams;
}

void submit(Stream& stream, Task task, std::shared_ptr<Work> also_after) {
  Position& end = stream.end;
  if (end.capture) {
    require(!end.capture->is_invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            "the capture has had an error");
    std::vector<Graph::Node>& nodes = end.capture->graph.nodes;
    nodes.push_back({static_cast<CUgraphNode>(new_handle()), std::move(task), end.nodes});
    end.nodes = {nodes.size() - 1};
    return;
  }
  Context& context = *stream.context;
  Work work{&context, std::move(task.run), {end.work, std::move(also_after)}};
  if (&stream == &context.legacy) {
    for (const Stream* other : streams_of(context)) {
      if (!other->is_blocking) continue;
      if (other->end.capture)
        break_capture(*other->end.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                      "the legacy stream would wait for a stream that is capturing");
      work.after.push_back(other->end.work);
    }
  } else if (stream.is_blocking) {
    work.after.push_back(context.legacy.end.work);
  }
  if (context.queued.size() == context.queued.capacity())
    std::erase_if(context.queued, [](const auto& each) { return each->is_done; });
  context.queued.push_back(end.work = std::make_shared<Work>(std::move(work)));
}

void finish(const std::shared_ptr<Work>& work) {
  std::vector<std::shared_ptr<Work>> stack = {work};
  while (!stack.empty()) {
    Work* top = stack.back().get();
    if (top == nullptr || top->is_done) {
      stack.pop_back();
    } else if (top->after.empty()) {
      run(*top);
    } else {
      stack.push_back(std::move(top->after.back()));
      top->after.pop_back();
    }
  }
}

CUresult synchronize(Stream& stream) {
  work_of(stream);
  if (&stream == &stream.context->legacy) submit(stream, {});
  finish(stream.end.work);
  return stream.context->sticky;
}

// The latest first, so that streams which nothing orders do not run in the order of the calls.
CUresult synchronize(Context& context) {
  for (; !context.queued.empty(); context.queued.pop_back()) finish(context.queued.back());
  return context.sticky;
}

extern "C" {

CUresult cuStreamCreate(CUstream* handle, unsigned flags) {
  return call(__func__, Needs::Context, [&] {
    require(flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE, "unknown flags");
    out(handle) = driver().streams.add({&current_context(), flags != CU_STREAM_NON_BLOCKING});
  });
}

CUresult cuStreamDestroy(CUstream handle) {
  return call(__func__, Needs::Init, [&] {
    const CUresult sticky = driver().streams[handle]->context->sticky;
    driver().streams.remove(handle);
    return sticky;
  });
}

CUresult cuStreamSynchronize(CUstream handle) {
  return call(__func__, Needs::Context, [&] { return synchronize(stream_of(handle)); });
}

CUresult cuStreamQuery(CUstream handle) {
  return call(__func__, Needs::Context, [&] { return poll(work_of(stream_of(handle))); });
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext* context) {
  return call(__func__, Needs::Context,
              [&] { out(context) = handle_of(*stream_of(handle).context); });
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags) {
  return call(__func__, Needs::Context, [&] {
    require(flags == 0, CUDA_ERROR_INVALID_VALUE, "the double knows no flags");
    Stream& stream = stream_of(handle);
    const Position& position = driver().events[event]->position;
    if (position.capture || stream.end.capture)
      wait_in_capture(stream, position);
    else
      submit(stream, {}, position.work);
  });
}

CUresult cuEventCreate(CUevent* handle, unsigned flags) {
  return call(__func__, Needs::Context, [&] {
    out(handle) = driver().events.add({&current_context(), (flags & CU_EVENT_DISABLE_TIMING) == 0});
  });
}

CUresult cuEventDestroy(CUevent handle) {
  return call(__func__, Needs::Init, [&] {
    const CUresult sticky = driver().events[handle]->context->sticky;
    driver().events.remove(handle);
    return sticky;
  });
}

CUresult cuEventRecord(CUevent handle, CUstream on) {
  return call(__func__, Needs::Context, [&] {
    Event& event = *driver().events[handle];
    Stream& stream = stream_of(on);
    require(event.context == stream.context, CUDA_ERROR_INVALID_HANDLE,
            "the event and the stream are of different contexts");
    if (!stream.end.capture) submit(stream, {});
    event.position = stream.end;
  });
}

CUresult cuEventQuery(CUevent handle) {
  return call(__func__, Needs::Init, [&] { return poll(work_of(handle)); });
}

CUresult cuEventSynchronize(CUevent handle) {
  return call(__func__, Needs::Init, [&] {
    finish(work_of(handle));
    return driver().events[handle]->context->sticky;
  });
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return call(__func__, Needs::Init, [&] { return elapsed_time(milliseconds, start, end); });
}

#undef cuEventElapsedTime
// NOLINTNEXTLINE(readability-identifier-naming)
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return cuEventElapsedTime_v2(milliseconds, start, end);
}

}  // extern "C"
}  // namespace onnxc::cuda_double
