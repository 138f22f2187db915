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
from onnxc import _core

Rule = dict[str, Any]


def tensor_mismatch(actual: np.ndarray, gold: np.ndarray, rule: Rule) -> str | None:
    """By onnxc's comparer. That lets a NaN match a NaN, which would prove nothing here."""
    return _core.mismatch(actual, gold, **rule) or _core.mismatch(actual, actual, rule="finite")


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


def mismatches(onnxc: Path, folder: Path, program: Path, *flags: str) -> Iterator[str]:
    """Describes each data set in `folder`, but the full-size one, on which `program` goes wrong."""
    data_sets = sorted(set(folder.glob("test_data_set_*")) - {full_size_data_set(folder)})
    if not data_sets:
        yield f"{folder} has no data sets"
    for data_set in data_sets:
        with tempfile.TemporaryDirectory() as outputs:
            command = [onnxc, "run", program, f"--inputs={data_set}", f"--outputs={outputs}"]
            run = subprocess.run([*map(str, command), *flags], capture_output=True, text=True)
            if run.returncode != 0:
                yield f"{program.name}, {data_set.name}: status {run.returncode}: {run.stderr}"
            elif problem := mismatch(folder, data_set, outputs):
                yield f"{program.name}, {data_set.name}: {problem}"
