"""What the tests of this folder share."""

import ctypes

import numpy as np

from harness.small_models import parse, random

A, B = random(2, 2), random(2, 2, seed=1)
FEED = {"left": A, "right": B}
CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def lookup():
    graph = "lookup (int64[n] ids) => (float[n] rows) { [look] rows = Gather(table, ids) }"
    return parse(graph, table=np.float32([10, 20, 30]))


def partly_on_the_host():
    return parse("""mixed (float[n] x) => (float[m] y) {
        a = Neg(x)  [distinct] b = Unique(a)  y = Abs(b) }""")


class Driver:
    """The caller's own use of the double, from a worker."""

    def __init__(self):
        self.library = ctypes.CDLL("libcuda.so.1")
        self.library.cuda_double_count.restype = ctypes.c_int64
        context = ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
        self.call("cuCtxSetCurrent", context)

    def call(self, name, *arguments):
        assert getattr(self.library, name)(*arguments) == 0, name

    def count(self, name):
        return self.library.cuda_double_count(name.encode())

    def new_stream(self):
        """One that does not wait for the default stream."""
        stream = ctypes.c_void_p()
        self.call("cuStreamCreate", ctypes.byref(stream), 1)
        return stream.value

    def copy_later(self, to, source, stream):
        """The double does queued work only when something waits for it."""
        ends = ctypes.c_uint64(to.data_ptr()), ctypes.c_uint64(source.data_ptr())
        size = ctypes.c_size_t(source.nbytes)
        self.call("cuMemcpyDtoDAsync_v2", *ends, size, ctypes.c_void_p(stream))
