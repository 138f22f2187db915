"""What onnx_runtime.cpp has a Python run. It needs only ONNX Runtime and NumPy.

Its arguments: the model, the stem of the inputs' files, that of the outputs', the plugin or
nothing, whether to optimise, the threads, and the seconds for timing.

Arrays lie one after another in STEM.npy. STEM.json has lists for sequences, and:

    {"array": N}                                      the Nth array
    {"shape": [2], "strings": ["a", "b"]}             .npy would pad them, and lose trailing zeros
    {"shape": [2], "type": 16, "bytes": {"array": N}} a type of ONNX's that NumPy lacks
    {"map": [KEYS, VALUES]}, {"optional": [VALUE]}, {"optional": []}
"""

import ctypes
import json
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Any

MISSING, REFUSED = 70, 71
try:
    import numpy as np
    import onnxruntime
except ModuleNotFoundError:  # Under a limit on memory, a module that is there fails otherwise.
    sys.exit(MISSING)

LAST_NUMPY_TYPE = 15  # In the numbers of ONNX.
NARROW_TYPES = ("bfloat", "float8", "float6", "float4", "int4)", "int2)")
# ONNX Runtime reports these with the same classes as the errors of a model.
SHORTAGE = re.compile(
    r"bad_alloc|bad allocation|(failed to|cannot|unable to) allocate|out of memory|pthread_create"
    r"|available memory of|temporarily unavailable|failed to map|too many open files",
    re.IGNORECASE,
)


def read_values(stem: str) -> Any:
    with Path(f"{stem}.npy").open("rb") as file:
        arrays = [np.load(file) for _ in iter(lambda: file.peek(1), b"")]

    def value_of(record: dict[str, Any]) -> Any:
        if "array" in record:
            return arrays[record["array"]]
        if "strings" in record:
            return np.array(record["strings"], object).reshape(record["shape"])
        if "map" in record:
            return dict(zip(*(column.tolist() for column in record["map"]), strict=True))
        if "optional" in record:
            return next(iter(record["optional"]), None)
        value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(record["shape"], record["type"])
        raw = record["bytes"].tobytes()
        ctypes.memmove(value.data_ptr(), raw, min(len(raw), value.tensor_size_in_bytes()))
        return value

    return json.loads(Path(f"{stem}.json").read_bytes(), object_hook=value_of)


def write_values(stem: str, values: Any) -> None:
    arrays: list[Any] = []

    def record_of(value: Any) -> Any:
        if isinstance(value, onnxruntime.OrtValue):
            if value.element_type() <= LAST_NUMPY_TYPE:
                return record_of(value.numpy())
            raw = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
            record = record_of(np.frombuffer(raw, np.uint8))
            return {"shape": value.shape(), "type": value.element_type(), "bytes": record}
        if isinstance(value, np.ndarray):
            if value.dtype.kind in "OU":
                return {"shape": value.shape, "strings": [str(text) for text in value.flat]}
            arrays.append(value)
            return {"array": len(arrays) - 1}
        if isinstance(value, dict):
            columns = [np.array(list(value)), np.array(list(value.values()), np.float32)]
            return {"map": record_of(columns)}
        items = [record_of(item) for item in value or ()]
        return items if isinstance(value, list) else {"optional": items}

    Path(f"{stem}.json").write_text(json.dumps(record_of(values)))
    with Path(f"{stem}.npy").open("wb") as file:
        for array in arrays:
            np.save(file, array)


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
    feeds = [dict(pairs) for pairs in read_values(inputs)]
    results = [run(session, feed) for feed in feeds]
    times: list[float] = []
    end = time.perf_counter() + float(seconds)
    while float(seconds) > 0 and (not times or time.perf_counter() < end):
        start = time.perf_counter()
        run(session, feeds[0])
        times.append(1000 * (time.perf_counter() - start))
    write_values(outputs, [results, np.array(statistics.median(times or [0.0]))])


if __name__ == "__main__":
    try:
        main()
    except Exception as error:  # ONNX Runtime's own have no common base.
        print(f"failure: {str(error) or type(error).__name__}", file=sys.stderr)
        is_short = isinstance(error, (MemoryError, OSError, ImportError, SystemError))
        sys.exit(1 if is_short or SHORTAGE.search(str(error)) else REFUSED)
