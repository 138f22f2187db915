"""What onnx_runtime.cpp has a Python run. It needs only ONNX Runtime and NumPy.

Its arguments: the model, a file of inputs, a file for the outputs, the plugin or nothing, whether
to optimise, the threads, and the seconds for timing. exchange.h describes the files.
"""

import ctypes
import re
import statistics
import struct
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

MISSING, REFUSED = 70, 71
try:
    import numpy as np
    import onnxruntime
except ModuleNotFoundError:  # Under a limit on memory, a module that is there fails otherwise.
    sys.exit(MISSING)

TENSOR, SEQUENCE, OPTIONAL, MAP = range(4)
STRING = 8
NUMPY_TYPES = dict(enumerate(["f4", "u1", "i1", "u2", "i2", "i4", "i8", "O", "?", "f2", "f8"], 1))
NUMPY_TYPES |= {12: "u4", 13: "u8", 14: "c8", 15: "c16"}
NUMBERS = {np.dtype(name): number for number, name in NUMPY_TYPES.items()}
NARROW_TYPES = ("bfloat", "float8", "float6", "float4", "int4)", "int2)")
# ONNX Runtime reports these with the same classes as the errors of a model.
SHORTAGE = re.compile(
    r"bad_alloc|bad allocation|(failed to|cannot|unable to) allocate|out of memory|pthread_create"
    r"|available memory of|temporarily unavailable|failed to map|too many open files",
    re.IGNORECASE,
)


def read_number(file: BinaryIO) -> int:
    return int(struct.unpack("<q", file.read(8))[0])


def read_tensor(file: BinaryIO) -> Any:
    number, shape = read_number(file), [read_number(file) for _ in range(read_number(file))]
    if number == STRING:
        texts = [file.read(read_number(file)).decode() for _ in range(int(np.prod(shape)))]
        return np.array(texts, object).reshape(shape)
    raw = file.read(read_number(file))
    if number in NUMPY_TYPES:
        return np.frombuffer(raw, NUMPY_TYPES[number]).reshape(shape)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(shape, number)
    ctypes.memmove(value.data_ptr(), raw, min(len(raw), value.tensor_size_in_bytes()))
    return value


def read_value(file: BinaryIO) -> Any:
    kind = read_number(file)
    if kind == TENSOR:
        return read_tensor(file)
    items = [read_value(file) for _ in range(read_number(file))]
    if kind == MAP:
        return {key: items[1][index].item() for index, key in enumerate(items[0].tolist())}
    return items if kind == SEQUENCE else next(iter(items), None)


def numbers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}q", *values)


def tensor_parts(number: int, shape: Any, blocks: list[bytes]) -> Iterator[bytes]:
    yield numbers(TENSOR, number, len(shape), *shape)
    for block in blocks:
        yield from (numbers(len(block)), block)


def parts_of(value: Any) -> Iterator[bytes]:
    if isinstance(value, onnxruntime.OrtValue) and value.element_type() not in NUMPY_TYPES:
        raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
        yield from tensor_parts(value.element_type(), value.shape(), [raw])
    elif isinstance(value, onnxruntime.OrtValue):
        yield from parts_of(value.numpy())
    elif isinstance(value, np.ndarray) and value.dtype.kind in "OU":
        yield from tensor_parts(STRING, value.shape, [str(text).encode() for text in value.flat])
    elif isinstance(value, np.ndarray):
        yield from tensor_parts(NUMBERS[value.dtype], value.shape, [value.tobytes()])
    elif isinstance(value, dict):
        yield numbers(MAP, 2)
        yield from parts_of(np.array(list(value)))
        yield from parts_of(np.array(list(value.values()), np.float32))
    elif value is None or isinstance(value, tuple):
        yield numbers(OPTIONAL, len(value or ()))
        yield from parts_of(value[0]) if value else ()
    else:
        yield numbers(SEQUENCE, len(value))
        for item in value:
            yield from parts_of(item)


def open_session(model: str, plugin: str, optimize: bool, threads: int) -> Any:
    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_ALL if optimize else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    # Exact integer sums. With VNNI they are so anyway, and this would make them slow.
    if "_vnni" not in Path("/proc/cpuinfo").read_text():
        options.add_session_config_entry("session.x64quantprecision", "1")
    if not plugin:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    onnxruntime.register_execution_provider_library("onnxc", plugin)
    devices = [each for each in onnxruntime.get_ep_devices() if each.ep_vendor == "onnxc"]
    options.add_provider_for_devices(devices, {"threads": str(threads)})
    return onnxruntime.InferenceSession(model, options, enable_fallback=0)


def run(session: Any, feed: dict[str, Any]) -> list[Any]:
    """An optional that holds something is a tuple."""
    ports = session.get_outputs()
    if any(name in port.type for port in ports for name in NARROW_TYPES):
        wrap = onnxruntime.OrtValue.ortvalue_from_numpy
        feed = {name: wrap(v) if isinstance(v, np.ndarray) else v for name, v in feed.items()}
        return list(session.run_with_ort_values(None, feed))
    return [
        (value,) if port.type.startswith("optional") and value is not None else value
        for port, value in zip(ports, session.run(None, feed), strict=True)
    ]


def main() -> None:
    model, inputs, outputs, plugin, optimize, threads, seconds = sys.argv[1:]
    session = open_session(model, plugin, optimize == "1", int(threads))
    with Path(inputs).open("rb") as file:
        feeds = [dict(zip(names, values, strict=True)) for names, values in read_value(file)]
    results = [run(session, feed) for feed in feeds]
    times: list[float] = []
    end = time.perf_counter() + float(seconds)
    while float(seconds) > 0 and (not times or time.perf_counter() < end):
        start = time.perf_counter()
        run(session, feeds[0])
        times.append(1000 * (time.perf_counter() - start))
    with Path(outputs).open("wb") as file:
        file.writelines(parts_of([results, np.array(statistics.median(times or [0.0]))]))


if __name__ == "__main__":
    try:
        main()
    except Exception as error:  # ONNX Runtime's own have no common base.
        print(f"failure: {str(error) or type(error).__name__}", file=sys.stderr)
        is_short = isinstance(error, (MemoryError, OSError, ImportError, SystemError))
        sys.exit(1 if is_short or SHORTAGE.search(str(error)) else REFUSED)
