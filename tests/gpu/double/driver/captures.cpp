// Capturing a stream's work as a graph.
#include <algorithm>

#include "driver/driver.h"

namespace onnxc::cuda_double {
namespace {

bool is_joined(const Graph& graph, const std::vector<size_t>& last) {
  std::vector<bool> is_awaited(graph.nodes.size());
  for (const size_t node : last) is_awaited[node] = true;
  for (const Graph::Node& node : graph.nodes)
    for (const size_t earlier : node.after) is_awaited[earlier] = true;
  return std::count(is_awaited.begin(), is_awaited.end(), false) == 0;
}

}  // namespace

void break_capture(Capture& capture, CUresult code, const char* why) {
  capture.is_invalidated = true;
  fail(code, "{}", why);
}

void forbid_during_capture() {
  for (auto& [device, context] : driver().contexts) {
    for (const Stream* stream : streams_of(context)) {
      Capture* capture = stream->end.capture.get();
      if (capture != nullptr && capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
          (capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL ||
           capture->thread == std::this_thread::get_id()))
        break_capture(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                      "this call is forbidden during a capture");
    }
  }
}

extern "C" {

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  return call(__func__, Needs::Context, [&] {
    Stream& stream = stream_of(handle);
    require(&stream != &stream.context->legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
            "the legacy stream cannot capture");
    require(!stream.end.capture, CUDA_ERROR_ILLEGAL_STATE, "the stream is already capturing");
    stream.end.capture =
        std::make_shared<Capture>(Capture{&stream, mode, std::this_thread::get_id()});
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return call(__func__, Needs::Context, [&] {
    out(graph) = nullptr;
    Stream& stream = stream_of(handle);
    const Position end = stream.end;
    require(end.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing");
    Capture& capture = *end.capture;
    require(capture.origin == &stream, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
            "the capture began on another stream");
    require(capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED ||
                capture.thread == std::this_thread::get_id(),
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread");
    capture.has_ended = true;
    for (Stream* each : streams_of(*stream.context))
      if (each->end.capture == end.capture) each->end = {each->end.work};
    require(!capture.is_invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED,
            "the capture has had an error");
    require(is_joined(capture.graph, end.nodes), CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
            "another stream's work was not joined");
    *graph = driver().graphs.add(std::move(capture.graph));
  });
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  return call(__func__, Needs::Context, [&] {
    const Stream& stream = stream_of(handle);
    if (&stream == &stream.context->legacy)
      for (const Stream* other : streams_of(*stream.context))
        if (other->is_blocking && other->end.capture) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    out(status) = CU_STREAM_CAPTURE_STATUS_NONE;
    if (stream.end.capture)
      *status = stream.end.capture->is_invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                                   : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
  });
}

}  // extern "C"
}  // namespace onnxc::cuda_double
