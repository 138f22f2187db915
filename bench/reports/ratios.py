"""Compares the engines in a file of results. A ratio above 1 means that onnxc is faster."""

from collections.abc import Iterable

from bench.reports.results import ONNXC, STATIC_ONNXC, Result

TITLES = {
    ONNXC: "onnxc",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "xnnpack": "XNNPACK",
}


def distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def timed(results: dict[str, Result]) -> dict[str, Result]:
    return {name: result for name, result in results.items() if "threads" in result}


def thread_counts(results: dict[str, Result]) -> list[str]:
    return sorted(
        {threads for result in results.values() for threads in result["threads"]}, key=int
    )


def runs_with(results: dict[str, Result], threads: str) -> dict[str, Result]:
    return {name: r["threads"][threads] for name, r in results.items() if threads in r["threads"]}


def peers_in(runs: Iterable[Result]) -> list[str]:
    names = (name for run in runs for name in run["engines"])
    return distinct(name for name in names if name not in (ONNXC, STATIC_ONNXC))


def ratio(run: Result, peers: Iterable[str], field: str = "min_ms") -> float | None:
    """Against the fastest of `peers` whose outputs are right, if there is one."""
    engines = run["engines"]
    times = [
        engines[peer][field] for peer in peers if peer in engines and not engines[peer]["wrong"]
    ]
    return min(times) / engines[ONNXC][field] if times else None


def threads_title(threads: str) -> str:
    return "1 thread" if threads == "1" else f"{threads} threads"
