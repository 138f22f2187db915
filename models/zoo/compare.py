"""Checks a folder of output_N.pb files against a data set's gold, by the model's tolerances."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from models.cache import full_size_data_set

Rule = dict[str, Any]


def allowance(gold: np.ndarray, rule: Rule) -> float:
    """The largest difference allowed in one element. Integers and bools get none."""
    if gold.dtype.kind in "biu":
        return 0.0
    return float(rule["relative_to_max"]) * float(np.abs(gold).max(initial=0))


def distance(actual: np.ndarray, gold: np.ndarray) -> np.ndarray:
    if gold.dtype.kind in "biu":
        return np.asarray(actual != gold, np.float64)
    return np.abs(actual.astype(np.float64) - gold.astype(np.float64))


def close(actual: np.ndarray, gold: np.ndarray, rule: Rule) -> str | None:
    limit = allowance(gold, rule)
    wrong = ~(distance(actual, gold) <= limit)  # Written so that NaN is wrong.
    if not wrong.any():
        return None
    at = tuple(int(i) for i in np.unravel_index(distance(actual, gold).argmax(), gold.shape))
    return (
        f"{wrong.sum()} of {gold.size} values differ by more than {limit:.3g}; "
        f"at {list(at)} found {actual[at]}, expected {gold[at]}"
    )


def rms(actual: np.ndarray, gold: np.ndarray, rule: Rule) -> str | None:
    error, size = np.linalg.norm(distance(actual, gold)), np.linalg.norm(gold.astype(np.float64))
    if error <= rule["relative"] * size:
        return None
    return f"the rms error is {error / size:.3g} of the gold's rms; the limit is {rule['relative']}"


def mostly(actual: np.ndarray, gold: np.ndarray, rule: Rule) -> str | None:
    """Axis 0 is the batch and axis 1 counts rows. Rows pair off one to one, in any order."""
    limit = allowance(gold, rule)
    for item, (rows, gold_rows) in enumerate(zip(actual, gold, strict=True)):
        free = np.ones(len(rows), dtype=bool)
        for row in gold_rows:
            near = (distance(rows, row) <= limit).all(axis=tuple(range(1, rows.ndim)))
            free[np.flatnonzero(near & free)[:1]] = False
        matched, total = np.count_nonzero(~free), max(len(rows), len(gold_rows))
        if matched < rule["share"] * total:
            return f"{matched} of {total} rows match in batch item {item}; {rule['share']:.0%} must"
    return None


def finite(actual: np.ndarray, gold: np.ndarray, rule: Rule) -> str | None:
    return None if np.isfinite(actual).all() else "not all values are finite"


RULES = {"close": close, "rms": rms, "mostly": mostly, "finite": finite}


def tensor_mismatch(actual: np.ndarray, gold: np.ndarray, rule: Rule) -> str | None:
    def shape(array: np.ndarray) -> tuple[object, ...]:
        return (
            (array.ndim, array.shape[:1], array.shape[2:])
            if rule["rule"] == "mostly"
            else array.shape
        )

    if actual.dtype != gold.dtype or shape(actual) != shape(gold):
        return f"found {actual.dtype}{list(actual.shape)}, expected {gold.dtype}{list(gold.shape)}"
    return RULES[rule["rule"]](actual, gold, rule)


def mismatch(
    model_dir: Path | str, data_set_dir: Path | str, outputs_dir: Path | str
) -> str | None:
    """Describes the first output that breaks its rule. None means that all of them match."""
    rules = json.loads(Path(model_dir, "tolerance.json").read_text())["outputs"]
    gold_files = sorted(Path(data_set_dir).glob("output_*.pb"), key=lambda f: (len(f.name), f.name))
    if not gold_files:
        return f"{data_set_dir} holds no gold outputs"
    for gold_file in gold_files:
        gold = onnx.load_tensor(gold_file)
        rule = rules.get(gold.name) or rules["*"]
        if rule["rule"] == "ignore":
            continue
        try:
            actual = onnx.numpy_helper.to_array(onnx.load_tensor(Path(outputs_dir, gold_file.name)))
        except (OSError, DecodeError, KeyError, TypeError, ValueError) as error:
            return f"output '{gold.name}': cannot read {gold_file.name}: {error}"
        if problem := tensor_mismatch(actual, onnx.numpy_helper.to_array(gold), rule):
            return f"output '{gold.name}': {problem}"
    return None


def mismatches(onnxc: Path, folder: Path, program: Path) -> Iterator[str]:
    """Describes each data set in `folder`, but the full-size one, on which `program` goes wrong."""
    data_sets = sorted(set(folder.glob("test_data_set_*")) - {full_size_data_set(folder)})
    if not data_sets:
        yield f"{folder} has no data sets"
    for data_set in data_sets:
        with tempfile.TemporaryDirectory() as outputs:
            command = [onnxc, "run", program, f"--inputs={data_set}", f"--outputs={outputs}"]
            run = subprocess.run(list(map(str, command)), capture_output=True, text=True)
            if run.returncode != 0:
                yield f"{program.name}, {data_set.name}: status {run.returncode}: {run.stderr}"
            elif problem := mismatch(folder, data_set, outputs):
                yield f"{program.name}, {data_set.name}: {problem}"
