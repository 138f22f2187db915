"""The file of results: a JSON object from the name of each case to what measure.py found."""

import json
import os
import platform
import re
from pathlib import Path
from typing import Any

Result = dict[str, Any]

ONNXC = "onnxc"
STATIC_ONNXC = "onnxc, static"


def cpu_name() -> str:
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return cpu[1] if cpu else platform.machine()


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    partial.write_text(text)
    partial.replace(path)


def read_results(path: Path) -> dict[str, Result]:
    """Raises ValueError for a file that holds something else."""
    results = json.loads(path.read_text())
    if not isinstance(results, dict) or not all(
        isinstance(result, dict) and result.keys() & {"threads", "failure"}
        for result in results.values()
    ):
        raise ValueError("it holds no results of a benchmark")
    return results


def write_results(path: Path, results: dict[str, Result]) -> None:
    write_atomically(path, json.dumps(results, indent=1) + "\n")
