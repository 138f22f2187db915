"""Runs processes on the test double of NVIDIA's driver: see tests/gpu/README.md."""

import collections
import os

from harness.native import BUILD

FOLDER = BUILD / "cuda-double"


def environment(**settings):
    """What to add to a process's environment. `order="reverse"` sets CUDA_DOUBLE_ORDER."""
    assert (FOLDER / "libcuda.so.1").exists(), "build the target cuda_double"
    folders = filter(None, [str(FOLDER), os.environ.get("LD_LIBRARY_PATH")])
    return {"LD_LIBRARY_PATH": os.pathsep.join(folders)} | {
        f"CUDA_DOUBLE_{name.upper()}": str(value) for name, value in settings.items()
    }


def read_counts(path):
    """The sums over the processes that had `counts=path`."""
    counts = collections.Counter()
    for line in path.read_text().splitlines():
        name, count = line.split()
        counts[name] += int(count)
    return counts
