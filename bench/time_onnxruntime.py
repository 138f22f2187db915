"""Times ONNX Runtime on one model, and prints the fields of `onnxc bench --json` that apply."""

import argparse
import json
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read on import.

import onnx
import onnxruntime as ort

WARM_UP_RUNS = 2  # The first run learns the memory pattern, and the second allocates it.
FEWEST_RUNS = 3
PATIENCE_SECONDS = 5  # After this long, no run is started only to make up one of those counts.


def repeat(run: Callable[[], object], fewest: int, seconds: float) -> list[float]:
    """The time of each run, in milliseconds."""
    times_ms: list[float] = []
    start = before = time.perf_counter()
    while before - start < max(seconds, PATIENCE_SECONDS if len(times_ms) < fewest else 0):
        run()
        after = time.perf_counter()
        times_ms.append(1000 * (after - before))
        before = after
    return times_ms


def peak_rss_mb() -> float:
    """getrusage would count the peak of the process that started this one."""
    words = Path("/proc/self/status").read_text().split()
    return int(words[words.index("VmHWM:") + 1]) / 1024


def time_runs(model: Path, inputs: Path, threads: int, seconds: float) -> list[float]:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Without VNNI its integer sums saturate unless it is told this. With VNNI it changes nothing.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    # With a binding, the loop converts nothing to or from NumPy: only the engine is timed.
    binding = session.io_binding()
    tensors = map(onnx.load_tensor, inputs.glob("input_*.pb"))
    feed = {tensor.name: onnx.numpy_helper.to_array(tensor).copy() for tensor in tensors}
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    for output in session.get_outputs():
        binding.bind_output(output.name)

    run = partial(session.run_with_iobinding, binding)
    repeat(run, WARM_UP_RUNS, seconds=0)
    return repeat(run, FEWEST_RUNS, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--inputs", type=Path, required=True, help="a test_data_set_N folder")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    args = parser.parse_args()
    times = time_runs(args.model, args.inputs, args.threads, args.seconds)
    report = {"min_ms": min(times), "median_ms": statistics.median(times), "runs": len(times)}
    print(json.dumps(report | {"peak_rss_mb": peak_rss_mb()}))


if __name__ == "__main__":
    main()
