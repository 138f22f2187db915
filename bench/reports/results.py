"""The files of bench/results: a folder for each CPU, with a page of tables for each kind of run.

Beside a page may lie its data: a JSON object from the name of each case to what was found.
"""

import json
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any

from bench.reports.machine import commit_of, cpu_description
from models.cache import ROOT

Result = dict[str, Any]

ONNXC = "onnxc"
STATIC_ONNXC = "onnxc, static"


def result_file(name: str) -> Path:
    cpu = "-".join(re.findall(r"[a-z0-9]+", cpu_description().lower()))
    return ROOT / "bench/results" / cpu / name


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


def write_page(name: str, tables: str) -> Path:
    """Stores Markdown as the page `name` of this CPU, under a note of how it was measured."""
    path = result_file(f"{name}.md")
    command = shlex.join(["python", "-m", "bench", *sys.argv[1:]])
    note = (
        f"Written on {cpu_description()}, at commit {commit_of(ROOT)}, by this command. "
        "[bench/README.md](../../README.md) has the method."
    )
    write_atomically(path, f"# {name}\n\n{note}\n\n```sh\n{command}\n```\n\n{tables}\n")
    print(f"wrote {path}", file=sys.stderr)
    return path
